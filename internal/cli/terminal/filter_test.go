package terminal

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var filtered = map[string]string{
	"plain é 世界 Û\r\n\tb\b":                    "plain é 世界 Û\r\n\tb\b",
	"\x1b[01;31m\x1b[Kerror\x1b[m\x1b[K":       "\x1b[01;31m\x1b[Kerror\x1b[m\x1b[K",
	"\x1b[38:2::1:2:3ma\x1b(B\x1b[m":           "\x1b[38:2::1:2:3ma\x1b(B\x1b[m",
	"\x1b[?25l\x1b[2A\x1b[2K50%":               "\x1b[?25l\x1b[2A\x1b[2K50%\x1b[?25h",
	"\x1b[8mconcealed":                         "\x1b[8mconcealed\x1b[0m",
	"a\x1b]52;c;aGk=\ab":                       "ab",
	"a\x1b]0;title\x1b\\b\x1b]2;é\u009cc":      "abc",
	"a\x1bktitle\x1b\\b":                       "ab",
	"\x1b]8;;file:///x\alink\x1b]8;;\a":        "link",
	"a\x1bP$qm\x1b\\\x1b_Ga=q\x1b\\b":          "ab",
	"\x1bPtmux;\x1b\x1b]52;c;aGk=\a\x1b\\b":    "b",
	"a\x1b[6n\x1b[c\x1b[>c\x1b[21t\x1bZ\x05b":  "ab",
	"a\x1b[?4m\x1b[>4;2m\x1b[?u\x1b[?1$pb":     "ab",
	"a\x1b[?1004h\x1b[?1000h\x1b[3J\x1bc\x0eb": "ab",
	"a\x1b(0\x1b%@\x1b Gb":                     "ab",
	"\x1b\x1b[6n[6n":                           "[6n",
	"\x1b[\x006n":                              "6n",
	"\x9b6n \u009d0;t\u009c":                   "\ufffd6n \ufffd0;t\ufffd",
	"\xc2\x1b[6n\x9b6n":                        "\ufffd\ufffd6n",
	"\x1b]0;never ended\nnext":                 "\nnext",
	"cut \xe4\xb8":                             "cut \ufffd",
	"cut \x1b[3":                               "cut ",
	"\x1b[" + strings.Repeat("1;", 999) + "mb": "b",
}

func filter(t *testing.T, text string, chunk int) string {
	var out strings.Builder
	f := NewFilter(&out)
	for text != "" {
		part := text[:min(chunk, len(text))]
		if n, err := f.Write([]byte(part)); n != len(part) || err != nil {
			t.Fatal(n, err)
		}
		text = text[len(part):]
		wantHarmless(t, out.String()) // another stream may write here
	}
	if err := f.Finish(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

var harmless = regexp.MustCompile(`\x1b(\[[0-9;:]*m|\[[0-9;]*[A-HKf]|\[[012]?J|\[[su]|\[\?25[hl]|[78]|\(B)|[\a\x08\t\n\v\f\r]`)

func wantHarmless(t *testing.T, text string) {
	t.Helper()
	if !utf8.ValidString(text) || strings.ContainsFunc(harmless.ReplaceAllString(text, ""), unicode.IsControl) {
		t.Fatalf("a terminal would be sent %q", text)
	}
}

func TestOnlyColoursAndRedrawingPassHoweverTheyAreSplit(t *testing.T) {
	for in, want := range filtered {
		for _, chunk := range []int{1, 2, 3, len(in)} {
			if got := filter(t, in, chunk); got != want {
				t.Errorf("%q in writes of %d: got %q, want %q", in, chunk, got, want)
			}
		}
	}
}

func TestAReportKeepsColoursWithinItsQuotations(t *testing.T) {
	const in = "said:\n  \x1b[31m\x1b[Ka\n  b\r\x1b[A\x1b]0;t\a\x9b\u009b\nWA"
	if got, want := Report(in), "said:\n  \x1b[31ma\n  b"+`\r\x1b[A\x1b]0;t\a\x9b\u009b`+"\x1b[0m\nWA"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzFilter(f *testing.F) {
	for in := range filtered {
		f.Add(in, uint8(0))
	}
	f.Fuzz(func(t *testing.T, in string, chunk uint8) {
		whole := filter(t, in, len(in))
		if split := filter(t, in, int(chunk)+1); split != whole {
			t.Errorf("%q whole, and %q split", whole, split)
		}
		wantHarmless(t, whole)
		wantHarmless(t, Report(in))
		if strings.Contains(Printable(in), "\x1b") {
			t.Errorf("Printable gives %q", Printable(in))
		}
	})
}
