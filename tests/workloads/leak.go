// Keeps blocks of many sizes, and writes its own heap profile to heap.pprof.
// Prints a line, and waits for one, before and after.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
)

var kept [][]byte
var last []byte

func inlined(size int) []byte { return make([]byte, size) }

//go:noinline
func leak(size int) { kept = append(kept, inlined(size)) }

//go:noinline
func churn(size int) { last = make([]byte, size) }

func step() {
	fmt.Println()
	os.Stdin.Read(make([]byte, 1))
}

func main() {
	step()
	for count := 0; count < 20000; count++ {
		leak(64 << (count % 9))
		churn(4096)
	}
	// No later collection may change the figures.
	debug.SetGCPercent(-1)
	runtime.GC()
	heapProfile, _ := os.Create("heap.pprof")
	pprof.WriteHeapProfile(heapProfile)
	step()
}
