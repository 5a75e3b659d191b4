// calls CASE SECONDS: a program whose legal calls are all in go.toml.
package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	sink     atomic.Int64
	from, to [4096]byte
)

// Steady calls: inlined ones, frameless ones, and some with a frame.

func tinyA(x int) int { return tinyB(x)*3 + 1 }
func tinyB(x int) int { return x*x ^ x>>3 }
func tinyC(x int) int { return framed(x) + 5 }

//go:noinline
func framelessA(x int) int { return tinyA(x) + 7 }

//go:noinline
func framelessB(x int) int { return x*31 + 1 }

//go:noinline
func framed(x int) int { return framelessB(x) ^ framelessB(x+1) }

//go:noinline
func mover(x int) int { return copy(to[:x&255], from[:]) }

type block [40]int

//go:noinline
func copier(source *block, x int) int {
	local := *source
	local[x&31]++
	return local[(x+1)&31]
}

//go:noinline
func stepA(x int) int { return framelessA(x) + tinyC(x) }

//go:noinline
func stepB(x int, source *block) int { return mover(x) + copier(source, x) }

func steady(x int) int {
	var source block
	for i := 0; i < 20000; i++ {
		x = stepA(x) + stepB(x, &source)
	}
	return x
}

// Closures, method values and interfaces.

type shape interface{ area(int) int }
type square struct{ side, spare int }
type circle struct{ radius int }

func (s square) area(x int) int  { return squared(s.side + x) }
func (c *circle) area(x int) int { return rounded(c.radius + x) }

//go:noinline
func squared(x int) int { return x * x }

//go:noinline
func rounded(x int) int { return x * 22 / 7 }

//go:noinline
func captured(x int) int { return x ^ x>>5 }

//go:noinline
func byInterface(s shape, x int) int { return s.area(x) + 1 }

//go:noinline
func byMethodValue(area func(int) int, x int) int { return area(x) + 2 }

//go:noinline
func byClosure(f func(int) int, x int) int { return f(x) + 3 }

func closures(x int) int {
	shapes, round, offset := []shape{square{side: 2}, &circle{3}}, &circle{4}, x
	add := func(y int) int { return captured(y) + offset }
	for i := 0; i < 20000; i++ {
		x = byInterface(shapes[i&1], x) + byMethodValue(round.area, x) + byClosure(add, x)
	}
	return x
}

// Pressure on the collector.

type node struct{ left, right *node }

var kept [8]*node

func newNode() *node { return &node{} }

func plant(depth int) *node {
	tree := newNode()
	if depth > 0 {
		tree.left, tree.right = plant(depth-1), plant(depth-1)
	}
	return tree
}

func garbage(x int) int {
	kept[x&7] = plant(13)
	return x + 1
}

// Stacks that grow, each in a new goroutine.

//go:noinline
func descend(depth int) int {
	var locals [64]int
	locals[depth&63] = depth
	if depth == 0 {
		return bottom(depth)
	}
	return ascend(depth-1) + locals[(depth+1)&63]
}

//go:noinline
func ascend(depth int) int { return descend(depth) + 1 }

//go:noinline
func bottom(x int) int {
	for i := 0; i < 5000; i++ {
		x = x*31 + i
	}
	return x
}

func diver(result chan<- int) { result <- descend(50) }

func growth(x int) int {
	result := make(chan int)
	go diver(result)
	return x + <-result
}

// Loops without calls, which only a signal can stop.

//go:noinline
func spinFrameless(x int) int {
	for i := 0; i < 100000; i++ {
		x = x*31 + i
	}
	return x
}

func spinInlined(x int) int {
	for i := 0; i < 100000; i++ {
		x = x*37 + i
	}
	return x
}

//go:noinline
func spinFramed(x int) int { return spinInlined(spinFrameless(x)) }

func spinner(group *sync.WaitGroup) {
	defer group.Done()
	for i := 0; i < 20; i++ {
		sink.Add(int64(spinFramed(i)))
	}
}

func preemption(x int) int {
	var group sync.WaitGroup
	group.Add(2)
	go spinner(&group)
	go spinner(&group)
	var statistics runtime.MemStats
	for i := 0; i < 50; i++ {
		runtime.Gosched()
		runtime.ReadMemStats(&statistics)
	}
	group.Wait()
	return x
}

// A goroutine for each job.

//go:noinline
func evenWork(x int) int { return bottom(x) + 1 }

//go:noinline
func oddWork(x int) int { return framed(x) + 1 }

func evenJob(x int, result chan<- int) { result <- evenWork(x) }
func oddJob(x int, result chan<- int)  { result <- oddWork(x) }

func jobs(x int) int {
	result := make(chan int, 4)
	for i := 0; i < 16; i++ {
		go evenJob(i, result)
		go oddJob(i, result)
	}
	for i := 0; i < 32; i++ {
		x += <-result
	}
	return x
}

// Panics, from a call and from a fault.

//go:noinline
func cleanUp(x int) { sink.Add(int64(framed(x))) }

//go:noinline
func lastWords(x int) {
	for i := 0; i < 100; i++ {
		x = captured(x + i)
	}
	sink.Add(int64(x))
}

func rescue() {
	if recover() != nil {
		lastWords(1)
	}
}

//go:noinline
func thrower(x int, pointer *int) int {
	defer cleanUp(x)
	if x&7 != 0 {
		panic("thrown")
	}
	return *pointer
}

// passer's locals keep the frames of the panic from being overwritten once it is over.
//
//go:noinline
func passer(x int) int {
	var locals [128]int
	locals[x&127] = x
	return thrower(x, nil) + locals[(x+1)&127]
}

// afterRescue runs once the panic is over, and the frames of its callers must be gone.
//
//go:noinline
func afterRescue() { sink.Add(int64(bottom(1))) }

//go:noinline
func catcher(x int) int {
	defer afterRescue()
	defer rescue()
	return passer(x)
}

func panics(x int) int {
	for i := 0; i < 200; i++ {
		x += catcher(i)
	}
	return x
}

// Cancellation.

func poller(ctx context.Context, group *sync.WaitGroup) {
	defer group.Done()
	for x := 0; ctx.Err() == nil; x++ {
		sink.Add(int64(oddWork(x)))
	}
}

func quitter(ctx context.Context, group *sync.WaitGroup) {
	defer group.Done()
	defer cleanUp(1)
	<-ctx.Done()
	runtime.Goexit()
}

func cancellation(x int) int {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Microsecond)
	defer cancel()
	var group sync.WaitGroup
	group.Add(9)
	go poller(ctx, &group)
	for i := 0; i < 8; i++ {
		go quitter(ctx, &group)
	}
	group.Wait()
	return x
}

// Assembly, some of which keeps data in the frame pointer.

var key *ecdsa.PrivateKey

//go:noinline
func withMD5() int { return int(md5.Sum(from[:])[0]) }

//go:noinline
func withSHA256() int { return int(sha256.Sum256(from[:])[0]) }

//go:noinline
func withSHA512() int { return int(sha512.Sum512(from[:])[0]) }

//go:noinline
func withP256() int {
	if key == nil {
		key, _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	signature, err := ecdsa.SignASN1(rand.Reader, key, from[:32])
	if err != nil || !ecdsa.VerifyASN1(&key.PublicKey, from[:32], signature) {
		panic("the signature is wrong")
	}
	return len(signature)
}

func crypto(x int) int {
	for i := 0; i < 10; i++ {
		x += withMD5() + withSHA256() + withSHA512()
	}
	return x + withP256()
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func main() {
	name, _, _ := strings.Cut(os.Args[1], "-")
	seconds, err := strconv.ParseFloat(os.Args[2], 64)
	if err != nil {
		panic(err)
	}
	round := map[string]func(int) int{
		"steady": steady, "closures": closures, "garbage": garbage, "growth": growth,
		"preemption": preemption, "jobs": jobs, "panics": panics, "cancellation": cancellation,
		"crypto": crypto,
	}[name]
	for x := 0; cpuSeconds() < seconds; {
		for i := 0; i < 10; i++ {
			x = round(x)
		}
	}
}
