package compare

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

func difference(r Rules, answer, output string, chunk int) string {
	c := New(r, []byte(answer))
	for part := range slices.Chunk([]byte(output), chunk) {
		_, _ = c.Write(part)
	}
	return c.Difference()
}

func TestDifferences(t *testing.T) {
	near := Rules{Numbers: true, Absolute: 1e-3, Relative: 1e-3}
	long := strings.Repeat("é", 100)
	for _, c := range []struct {
		rules                Rules
		answer, output, want string
	}{
		{Rules{}, "1 2\n3\n", " 1\r\n2\t3", ""},
		{Rules{}, "", "\n \n", ""},
		{Rules{}, "1 2\n3 4\n", "1 2\n3 5\n", `line 2, token 2: expected "4", got "5"`},
		{Rules{}, "1 2\n", "1\n", `line 2: expected "2", got the end of the output`},
		{Rules{}, "1\n", "1 2", `line 1, token 2: expected the end of the output, got "2"`},
		{Rules{}, "12\n", "1 2\n", `line 1: expected "12", got "1"`},
		{Rules{}, "YES\n", "yes\n", `line 1: expected "YES", got "yes"`},
		{Rules{}, "1\n", "1.0\n", `line 1: expected "1", got "1.0"`},
		{Rules{}, "a\n", "\x1b[2J\xff", `line 1: expected "a", got "\x1b[2J\xff"`},
		{Rules{}, long + "a", long + "b", `line 1: expected ..."ééééééééééééééé` + `a", got ..."ééééééééééééééé` + `b"`},
		{Rules{FoldCase: true}, "YES\n", "yes\n", ""},
		{Rules{FoldCase: true}, "k\n", "\u212a\n", "line 1: expected \"k\", got \"\u212a\""},
		{Rules{Unit: Spaced}, "a b\n", "a b\n", ""},
		{Rules{Unit: Spaced}, "a b\n", "a  b\n", `line 1: expected " ", got "  "`},
		{Rules{Unit: Spaced}, "a\n", "a", `line 1: expected "\n", got the end of the output`},
		{Rules{Unit: Lines}, "a b\n\nc\n\n", "a b \r\n\r\nc", ""},
		{Rules{Unit: Lines}, "a\n", "a\n\n\n", ""},
		{Rules{Unit: Lines}, "a b\n", "a  b\n", `line 1: expected "a b", got "a  b"`},
		{Rules{Unit: Lines}, "a\nb\n", "a\n\nb\n", `line 2: expected "b", got ""`},
		{Rules{Unit: Lines}, "a\n\nb\n", "a\nb\n", `line 2: expected "", got "b"`},
		{Rules{Unit: Words}, "a b\nc\n", " a \t b\r\nc\n\n", ""},
		{Rules{Unit: Words}, "a b\n", "a\nb\n", `line 1: expected "a b", got "a"`},
		{Rules{Unit: Words}, "a\nb\n", "a\n\nb\n", `line 2: expected "b", got ""`},
		{Rules{Unit: Bytes}, "a\n", "a", `line 1: expected "a\n", got "a"`},
		{near, "0.0314 1000000 word", "3.14000e-2 1000500 word", ""},
		{near, "0", "-.0005", ""},
		{near, "1.0", "1.002", `line 1: expected "1.0", got "1.002"`},
		{near, "1.0", "nan", `line 1: expected "1.0", got "nan"`},
		{near, "1.0", "0x1p0", `line 1: expected "1.0", got "0x1p0"`},
		{near, "1e308", "1e999", `line 1: expected "1e308", got "1e999"`},
		{Rules{Numbers: true, Absolute: 1e-3}, "1000000", "1000500", `line 1: expected "1000000", got "1000500"`},
		{Rules{Numbers: true, Relative: 1e-3}, "0", "0.0005", `line 1: expected "0", got "0.0005"`},
	} {
		for _, chunk := range []int{1, 2, 1000} {
			if got := difference(c.rules, c.answer, c.output, chunk); got != c.want {
				t.Errorf("%+v, answer %q, output %q in chunks of %d:\n got %s\nwant %s", c.rules, c.answer, c.output, chunk, got, c.want)
			}
		}
	}
}

func TestFlagsOfTheDefaultValidator(t *testing.T) {
	for flags, want := range map[string]Rules{
		"":                                      {FoldCase: true},
		"case_sensitive space_change_sensitive": {Unit: Spaced},
		"float_tolerance 1e-4":                  {FoldCase: true, Numbers: true, Absolute: 1e-4, Relative: 1e-4},
		"float_relative_tolerance 0.5 float_absolute_tolerance 2": {FoldCase: true, Numbers: true, Absolute: 2, Relative: 0.5},
	} {
		if got, err := FromFlags(strings.Fields(flags)); got != want || err != nil {
			t.Errorf("%q: %+v, %v", flags, got, err)
		}
	}
	for _, flags := range []string{"float_tolerance", "float_tolerance nan", "float_tolerance -1", "ignore_case"} {
		if _, err := FromFlags(strings.Fields(flags)); err == nil {
			t.Errorf("%q was accepted", flags)
		}
	}
}

// FuzzComparer holds the streaming comparison to the plain definition of each unit.
func FuzzComparer(f *testing.F) {
	f.Add("1 2\n", "1  2", uint8(1))
	f.Add("a \n\n", "a\r\n", uint8(0))
	f.Fuzz(func(t *testing.T, answer, output string, chunk uint8) {
		tokens := func(s string) []string {
			return strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) })
		}
		lines := func(s string) (out []byte) {
			for line := range strings.SplitSeq(s, "\n") {
				out = append(append(out, strings.TrimRight(line, " \t\r")...), '\n')
			}
			return bytes.TrimRight(out, "\n")
		}
		for unit, same := range map[Unit]bool{
			Tokens: slices.Equal(tokens(answer), tokens(output)), Lines: bytes.Equal(lines(answer), lines(output)),
			Spaced: answer == output, Bytes: answer == output,
		} {
			if got := difference(Rules{Unit: unit}, answer, output, int(chunk)+1); same != (got == "") {
				t.Errorf("unit %q: same is %v and the difference is %q", unit, same, got)
			}
		}
	})
}
