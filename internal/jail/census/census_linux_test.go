//go:build amd64 || arm64

package census

import (
	"strings"
	"testing"
)

func FuzzAProcessCannotForgeItsStatus(f *testing.F) {
	f.Add("RssAnon: 1 kB")
	f.Fuzz(func(t *testing.T, name string) {
		status := "Name:\t" + strings.ReplaceAll(name, "\n", `\n`) + "\nTgid:\t7\nPPid:\t5\nVmSize:\t9 kB\nRssAnon:\t   12 kB\nVmSwap:\t1 kB\nThreads:\t2\n"
		if p, hasMemory := parseStatus(8, status); !hasMemory || p.pid != 7 || p.parent != 5 || p.anonymous != 13<<10 || p.threads != 2 {
			t.Errorf("a process named %q read as %+v", name, p)
		}
	})
}

func FuzzTables(f *testing.F) {
	f.Add("7f00-7f10 rw-s 00000000 00:01 42 /dev/zero (deleted)\n")
	f.Add("0: 0100007F:0050 0100007F:8000 01 00000010:00000020 00:00000000 00000000 1000 0 42 1 0000000000000000 20 0 0 10 -1\n")
	f.Add("key msqid cbytes qnum\n0 1 100 2\n")
	f.Fuzz(func(t *testing.T, text string) {
		if a := parseArea(text); a.object != 0 && !isSharedAnonymous(text) {
			t.Errorf("%q is no shared object", text)
		}
		if _, queued, _ := parseConnection(text); queued < 0 || weigh(text) < 0 {
			t.Errorf("%q takes less than no memory", text)
		}
	})
}
