// A goroutine that is parked in a call from C. It creates `ready` just before it parks.
package main

// extern void callback(void);
// static inline void through_c(void) { callback(); }
import "C"

import (
	"os"
	"time"
)

//export callback
func callback() {
	os.WriteFile("ready", nil, 0o644)
	time.Sleep(time.Hour)
}

func main() { C.through_c() }
