//go:build wasip1

// A simulator that shows what WASI gives it: the scenario's number, entropy, the time, and what it can see of the host.
package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"time"
)

//go:wasmimport brig random
func random() float64

var (
	row  [5]float64
	text []byte
)

func cString(s string) *byte {
	text = append([]byte(s), 0)
	return &text[0]
}

//go:wasmexport describe
func describe() *byte {
	return cString(`{"abi": 1, "ticks": 3, "tick_ms": 1, "actions": [{"name": "u"}],
		"observed": [{"name": "scenario"}, {"name": "entropy"}, {"name": "time"}, {"name": "host"}]}`)
}

//go:wasmexport start
func start() *float64 {
	var b [3]byte
	rand.Read(b[:])
	time.Sleep(time.Hour)
	files, _ := os.ReadDir("/")
	row = [5]float64{random(), float64(int(b[0])<<16 | int(b[1])<<8 | int(b[2])), float64(time.Now().UnixMicro()) / 1e6, float64(len(files) + len(os.Environ()))}
	return &row[0]
}

var garbage []byte

//go:wasmexport step
func step() int32 {
	fmt.Println("a line for nobody")
	for range 200 { // more than the memory holds, unless the collector runs
		garbage = make([]byte, 1<<20)
	}
	if row[4] < 0 {
		panic("backwards")
	}
	return 1
}

//go:wasmexport reason
func reason() *byte { return cString(fmt.Sprintf("u was %.1f", row[4])) }

func main() {}
