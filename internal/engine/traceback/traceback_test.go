package traceback

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
)

func FuzzReports(f *testing.F) {
	for _, seed := range []string{
		"", "50%" + pythonHeader + "\r\n  File \"a\", line 1\r\nm.E: a\r\nb\r\n",
		pythonHeader + "\nA\n\nDuring handling of the above\n\n" + groupHeader + "\n  | G: g\n  +-+\nException ignored in: f\n" + pythonHeader + "\nB\n",
		"  File \"a\", line 1\n    (\n    ^\nSyntaxError: open\n", "a.js:1\nthrow e\n^\n\nTypeError [CODE]: a\n    at f {\n}\n\nNode.js v20\n",
		"Uncaught 'a'\n", "noise\nError: a\nb\n    at f\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stderr string) {
		for _, find := range []func(string) *brig.Exception{Python, Node, Builtin} {
			e := find(stderr)
			if e != nil && (len(e.Traceback) > MaxBytes+1 || !utf8.ValidString(e.Name+e.Message+e.Traceback) || e.Name != "Error" && !strings.Contains(e.Traceback, e.Name)) {
				t.Errorf("%q gave %q", stderr, *e)
			}
		}
	})
}
