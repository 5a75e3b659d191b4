// Writes its own CPU profile to stdout. Two thirds of the time have labels.
package main

import (
	"context"
	"os"
	"runtime/pprof"
)

//go:noinline
func spin() (sum uint64) {
	for i := uint64(0); i < 300_000_000; i++ {
		sum = sum*31 + i
	}
	return
}

func main() {
	pprof.StartCPUProfile(os.Stdout)
	spin()
	for _, labels := range []pprof.LabelSet{
		pprof.Labels("tenant", "acme", "state", "ohio"),
		pprof.Labels("tenant", "</script><img src=x onerror=alert`1`>", "title", "\x1b[2J\n"),
	} {
		pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), labels))
		spin()
	}
	pprof.StopCPUProfile()
}
