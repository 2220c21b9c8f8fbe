package piston

import (
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestSelectors(t *testing.T) {
	for selector, want := range map[string]bool{
		"*": true, "3": true, "3.x": true, "3.10.*": true, "3.10.0": true, "2": false, "3.1": false, "3.10.0.1": false, ">=3": false,
	} {
		if got := selects(selector, "3.10.0"); got != want {
			t.Errorf("%s: got %t", selector, got)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"language": "c", "version": "*", "run_timeout": 1e300, "files": [{"content": "a"}]}`))
	f.Add([]byte(`{"language": "c", "version": "*", "files": [{"content": "a"}, {"name": "-b.c", "content": "00"}, {"content": "00", "encoding": "hex"}]}`))
	languages, err := language.NewSet(nil, "")
	testenv.Check(f, err)
	c, err := languages.Lookup("c")
	testenv.Check(f, err)
	most := brig.Limits{CPU: time.Minute, Wall: time.Minute, MemoryBytes: 1 << 30, OutputBytes: 1 << 30, KeepBytes: 1 << 30}
	f.Fuzz(func(t *testing.T, body []byte) {
		in, err := parse(body)
		if err != nil {
			return
		}
		job, err := in.job(c, most)
		if l := job.Request.Limits; err == nil && (l.Wall <= 0 || l.Wall > most.Wall || l.CPU > most.CPU || l.MemoryBytes > most.MemoryBytes) {
			t.Errorf("the limits are %+v", l)
		}
		for _, arg := range job.CompileArgs {
			if arg[0] != '.' {
				t.Errorf("the compiler could take %q for an option", arg)
			}
		}
	})
}
