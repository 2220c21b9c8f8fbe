package clock

import (
	"fmt"
	"os"
	"runtime"
)

// crowding estimates how long a program waits for a core for each second that it runs, where its provider
// cannot measure that. It errs on the high side, and is zero on a system that does not say.
func crowding() float64 {
	text, _ := os.ReadFile("/proc/loadavg")
	var average, ready float64
	if _, err := fmt.Sscanf(string(text), "%f %f %f %f/", &average, &average, &average, &ready); err != nil {
		return 0
	}
	if cores := float64(runtime.NumCPU()); ready > cores+1 { // brig is one of them
		return 2 * ready / cores
	}
	return 0
}
