// Goroutines whose stacks are known. It creates `ready` once they are in place.
//
//	parked still N   each kind of wait, for good, and N goroutines in `crowd`
//	parked restless  goroutines that park, run, move their stacks and end without a pause
package main

import (
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

var (
	mutex     sync.Mutex
	readWrite sync.RWMutex
	group     sync.WaitGroup
	unread    = make(chan int)
	unwritten = make(chan int)
	nowhere   *int
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func inlinedSend() {
	unread <- 1 // the send
}

//go:noinline
func sends() { inlinedSend() }

//go:noinline
func receives() { <-unwritten }

//go:noinline
func selects() {
	select {
	case <-unwritten:
	case unread <- 1:
	}
}

//go:noinline
func locks() { mutex.Lock() }

//go:noinline
func locksToRead() { readWrite.RLock() }

//go:noinline
func awaitsGroup() { group.Wait() }

//go:noinline
func awaitsCondition() {
	condition := sync.NewCond(new(sync.Mutex))
	condition.L.Lock()
	condition.Wait()
}

//go:noinline
func sleeps() { time.Sleep(time.Hour) }

//go:noinline
func accepts() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	listener.Accept()
}

//go:noinline
func readsPipe() {
	reader, writer, err := os.Pipe()
	check(err)
	reader.Read(make([]byte, 1))
	runtime.KeepAlive(writer)
}

// This goroutine keeps its thread.
//
//go:noinline
func inSystemCall() {
	var ends [2]int
	check(syscall.Pipe(ends[:]))
	for {
		syscall.Read(ends[0], make([]byte, 1))
	}
}

//go:noinline
func faults() {
	defer receives()
	*nowhere = 1 // the fault
}

//go:noinline
func descends(levels int) {
	if levels == 0 {
		<-unwritten
	}
	descends(levels - 1)
}

//go:noinline
func tooDeep() { descends(5000) }

//go:noinline
func crowd(started *sync.WaitGroup) {
	started.Done()
	<-unwritten
}

func still(crowded int) {
	// The collector would move stacks.
	debug.SetGCPercent(-1)
	mutex.Lock()
	readWrite.Lock()
	group.Add(1)
	waits := []func(){sends, receives, selects, locks, locks, locks, locksToRead, awaitsGroup,
		awaitsCondition, sleeps, accepts, readsPipe, inSystemCall, faults, tooDeep}
	for _, wait := range waits {
		go wait()
	}
	// Only the goroutine that asks is running once all have settled.
	for text := make([]byte, 1<<20); ; time.Sleep(time.Millisecond) {
		all := string(text[:runtime.Stack(text, true)])
		if !strings.Contains(all, "[runnable") && strings.Count(all, "[running") == 1 &&
			strings.Count(all, "[syscall") == 1 && strings.Count(all, "[IO wait") == 2 &&
			strings.Contains(all, "syscall.read(") && !strings.Contains(all, "[GC assist") {
			break
		}
	}
	var started sync.WaitGroup
	started.Add(crowded)
	for i := 0; i < crowded; i++ {
		go crowd(&started)
	}
	started.Wait()
}

// `left` and `right` have frames of one size and park at one place, so the saved registers are the
// same below both. A stack that mixes them, or parks below another number of them, never existed.
const levels = 40

//go:noinline
func left(level int, park func()) int {
	var room [32]int
	if room[level%32] = level; level == 1 {
		park()
		return 0
	}
	return left(level-1, park) + room[level%16]
}

//go:noinline
func right(level int, park func()) int {
	var room [32]int
	if room[level%32] = level; level == 1 {
		park()
		return 0
	}
	return right(level-1, park) + room[level%16]
}

//go:noinline
func alternates(rounds int, park func()) {
	for round := 0; round != rounds; round++ {
		[]func(int, func()) int{left, right}[round%2](levels, park)
	}
}

var spins int

// Only a signal can preempt this function, which has no frame.
//
//go:noinline
func spin() {
	for i := 0; i < 30_000_000; i++ {
		spins++
	}
}

func restless() {
	runtime.GOMAXPROCS(2)
	ball := make(chan int)
	go alternates(-1, func() { ball <- 1 })
	go alternates(-1, func() { <-ball })
	go alternates(-1, runtime.Gosched)
	go alternates(-1, func() { time.Sleep(time.Millisecond) })
	// The collector shrinks this stack while it is parked, and then it grows again.
	go func() {
		for {
			alternates(2, runtime.Gosched)
			runtime.GC()
			time.Sleep(20 * time.Millisecond)
		}
	}()
	// These goroutines pass their records and stacks on to each other.
	go func() {
		for ended := make(chan int); ; <-ended {
			go func() {
				alternates(3, runtime.Gosched)
				ended <- 1
			}()
		}
	}()
	go func() {
		for ; ; time.Sleep(50 * time.Millisecond) {
			alternates(1, spin)
		}
	}()
}

func main() {
	if os.Args[1] == "restless" {
		restless()
	} else {
		crowded, err := strconv.Atoi(os.Args[2])
		check(err)
		still(crowded)
	}
	check(os.WriteFile("ready", nil, 0o644))
	time.Sleep(time.Hour)
}
