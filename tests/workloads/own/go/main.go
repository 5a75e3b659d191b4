// The main module's path has no host, like the standard library's, so only the build info tells them apart.
package main

import (
	"os"
	"time"

	"shop/cart"
)

func main() {
	length, _ := time.ParseDuration(os.Args[1] + "s")
	for start := time.Now(); time.Since(start) < length; {
		cart.Checkout()
	}
}
