// Writes its own CPU profile to stdout.
package main

import (
	"os"
	"runtime/pprof"
)

//go:noinline
func spin() (sum uint64) {
	for i := uint64(0); i < 600_000_000; i++ {
		sum = sum*31 + i
	}
	return
}

func main() {
	pprof.StartCPUProfile(os.Stdout)
	spin()
	pprof.StopCPUProfile()
}
