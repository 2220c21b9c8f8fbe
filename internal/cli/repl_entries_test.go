package cli

import (
	"bufio"
	"strings"
	"testing"
)

// FuzzEntries requires that splitting input into cells neither loses nor reorders any of it.
func FuzzEntries(f *testing.F) {
	f.Add("@d\ndef f(\n  a):\n  '''\n\n'''\nelse:\n  1\nx = 1 \\\n + 2\n!ls", true)
	f.Add("/* (\r\n*/ f(`\n`,\n'\\\n')\n%py\n", false)
	f.Fuzz(func(t *testing.T, text string, python bool) {
		language := map[bool]string{true: "python", false: "js"}[python]
		in := &entries{piped: bufio.NewReader(strings.NewReader(text))}
		var all strings.Builder
		for entry, err := in.next(language); err == nil; entry, err = in.next(language) {
			all.WriteString(entry)
		}
		bare := strings.NewReplacer("\r", "", "\n", "").Replace
		if bare(all.String()) != bare(text) {
			t.Errorf("%q became %q", text, all.String())
		}
	})
}
