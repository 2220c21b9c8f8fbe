package conformance

import (
	"time"

	"github.com/brig-sandbox/brig"
)

var usageCases = []Case{{Name: "usage/own", Needs: Linux, Run: ownUsage}}

// ownUsage sleeps and fills the page cache, neither of which is the program's consumption.
func ownUsage(t *T) {
	req := Python(Program("write_through.py"))
	req.Args = []string{"100"}
	if t.Target.Slowdown > 1 {
		req.Args[0] = "1"
	}
	res := t.Want(req, brig.OK)
	if res.Usage.Wall < 450*time.Millisecond || res.Usage.CPU <= 0 || res.Usage.MemoryBytes <= 0 {
		t.Errorf("want half a second or more, and some CPU and memory, got %+v", res.Usage)
	}
	if t.Target.Provider == "native" {
		t.Equal("the source of usage", res.Usage.Source, brig.FromProgram)
	}
	if res.Usage.Source == brig.FromProgram && (res.Usage.MemoryBytes > 50*mib || res.Usage.CPU > res.Usage.Wall-400*time.Millisecond) {
		t.Errorf("want neither the written files nor the sleep counted, got %+v", res.Usage)
	}
}
