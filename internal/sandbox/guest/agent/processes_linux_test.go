package agent

import (
	"fmt"
	"strings"
	"testing"
)

// FuzzProcessName requires that no name which a process gives itself changes how its line is read.
func FuzzProcessName(f *testing.F) {
	f.Add("sleep")
	f.Add(") R 1 1 1 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		line := fmt.Sprintf("7 (%s) S 2 7 5%s 99 0 0\n", name, strings.Repeat(" 0", 18))
		if p, ok := parseStat(7, []byte(line)); !ok || p.parent != 2 || p.session != 5 || p.tag != 99 {
			t.Errorf("%q: %+v", line, p)
		}
		parseStat(7, []byte(name))
	})
}
