package cores

import (
	"fmt"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestThreadsOfOneCoreCountOnce(t *testing.T) {
	sysfs := fstest.MapFS{}
	for cpu, siblings := range []string{"0,2", "1,3", "0,2", "1,3", "4"} {
		sysfs[fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: []byte(siblings)}
	}
	for _, c := range []struct {
		cpus []int
		want int
	}{{[]int{0, 1, 2, 3, 4}, 3}, {[]int{0, 2}, 1}, {[]int{2, 3}, 2}, {[]int{8, 9}, 2}} {
		var allowed unix.CPUSet
		for _, cpu := range c.cpus {
			allowed.Set(cpu)
		}
		if got := count(sysfs, &allowed); got != c.want {
			t.Errorf("CPUs %v: %d cores, want %d", c.cpus, got, c.want)
		}
	}
}
