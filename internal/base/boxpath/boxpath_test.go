package boxpath

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestOnlyTheBoxIsTakenOffAName(t *testing.T) {
	for name, want := range map[string]string{
		"/box/a": "a", "/box//a/b": "a/b", "/box": ".", "/box/": ".", "/box/../a": "../a",
		"/boxes/a": "/boxes/a", "box/a": "box/a", "/tmp/box/a": "/tmp/box/a", "": "",
	} {
		if got := Relative(name); got != want {
			t.Errorf("%q became %q, want %q", name, got, want)
		}
	}
}

func FuzzNamesSurviveJSON(f *testing.F) {
	for _, name := range []string{"caf\xe9.txt", "café", `\\xe9`, `\x41`, `\x`, "\xff\xfe\uFFFD"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if got, err := FromJSON(ToJSON(name)); got != name || err != nil {
			t.Errorf("%q came back as %q, %v", name, got, err)
		}
		literal := strings.ReplaceAll(name, `\`, `\\`)
		if sent := EscapeGlob(literal); !utf8.ValidString(sent) || UnescapeGlob(sent) != literal {
			t.Errorf("the glob %q went as %q and came back as %q", literal, sent, UnescapeGlob(sent))
		}
		_ = UnescapeGlob(name)
	})
}
