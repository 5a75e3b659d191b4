// Spins in a goroutine, in a leaf that is too small to get a frame.
package main

import "time"

//go:noinline
func leaf(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += i
	}
	return sum
}

//go:noinline
func work(done chan int) {
	sum := 0
	for start := time.Now(); time.Since(start) < 2*time.Second; {
		sum += leaf(1000000)
	}
	done <- sum
}

func main() {
	done := make(chan int)
	go work(done)
	<-done
}
