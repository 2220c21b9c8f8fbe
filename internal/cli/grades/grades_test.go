package grades

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/brig-sandbox/brig/judge"
)

// saying puts a text wherever a stranger's can go.
func saying(text string) Book {
	score := -1.5
	return Book{Tests: []string{text}, Rows: []Row{
		{Name: text, Error: text},
		{Name: text, Result: &judge.Result{Verdict: judge.CompileError, CompileOutput: text}},
		{Name: text, Result: &judge.Result{Verdict: judge.WrongAnswer, Score: &score, Groups: []judge.Group{{Name: text}},
			Tests: []judge.Test{{Name: text, Verdict: judge.WrongAnswer, Message: `line 1: expected "a", got ` + text, Stderr: text}}}},
	}}
}

func rows(t *testing.T, b Book, separator rune) [][]string {
	r := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(b.CSV(), []byte("\ufeff"))))
	if r.Comma = separator; separator != ',' {
		r.LazyQuotes, r.FieldsPerRecord = true, -1
	}
	all, err := r.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestOrdinaryNamesAndNumbersAreUnchanged(t *testing.T) {
	const name = `Zoë O'Neil-Łuk, "Z" + 李.py`
	got := rows(t, saying(name), ',')[3]
	if want := []string{name, "WA", "-1.5", "", "0", "0", "0.000", "0.0", "", "0", "WA"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if page := string(saying(`"b"`).HTML()); !strings.Contains(page, `<pre class="want">&#34;a&#34;</pre><dt>Got<dd><pre class="got">&#34;b&#34;</pre>`) {
		t.Errorf("the difference is not shown:\n%s", page)
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"=1+1", "+1", "-2+3", "@SUM(A1)", " \t=1", "\r=1", "a\n=1", `a;=1;"=2`, `",=1`, "\x1b[2J\x00\xff\u202e",
		"<script>alert(1)</script>", `"><img src=x>`, "</pre><!--", "%s%d"} {
		f.Add(text)
	}
	tag := regexp.MustCompile(`<[^>]*>`)
	f.Fuzz(func(t *testing.T, text string) {
		b := saying(text + ".")
		for _, separator := range ",;\t" {
			for _, cell := range slices.Concat(rows(t, b, separator)...) {
				if cell = strings.TrimSpace(cell); cell != "-1.5" && strings.IndexAny(cell, "=+-@") == 0 {
					t.Errorf("with %q between cells, %q is a formula", separator, cell)
				}
			}
		}
		obeyed := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
		for _, out := range [][]byte{bytes.ReplaceAll(b.CSV()[3:], []byte("\r\n"), nil), b.HTML()} {
			if !utf8.Valid(out) || bytes.ContainsFunc(out, obeyed) {
				t.Errorf("%q has a control character", out)
			}
		}
		plain := saying(strings.Repeat("a\n", min(1, strings.Count(text, "\n"))) + ".")
		if got, want := tag.FindAll(b.HTML(), -1), tag.FindAll(plain.HTML(), -1); !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("%q changes the page's markup:\n%s", text, got)
		}
	})
}
