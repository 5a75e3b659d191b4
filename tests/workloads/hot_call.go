// Spends its time in a call that is too costly to inline without a profile, from a function that is inlined.
package main

func mix(x uint64) uint64 {
	for i := 0; i < 20; i++ {
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>27) * 0x94d049bb133111eb
		x = (x ^ x>>31) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>29) * 0x94d049bb133111eb
		x = (x ^ x>>26) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>25) * 0x94d049bb133111eb
		x = (x ^ x>>24) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>23) * 0x94d049bb133111eb
		x = (x ^ x>>22) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>21) * 0x94d049bb133111eb
	}
	return x
}

func step(x uint64) uint64 {
	x++
	return mix(x) // the hot call
}

var state uint64

func main() {
	state = mix(1) // the cold call
	for {
		state = step(state)
	}
}
