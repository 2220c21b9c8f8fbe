package grades

import (
	"bytes"
	_ "embed"
	"fmt"
	"html"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/judge"
)

//go:embed head.html
var head string

type page struct{ bytes.Buffer }

// add is the only way onto the page. It escapes every string. Package html/template would too, but it makes the
// linker keep every method in the program.
func (p *page) add(markup string, values ...any) {
	for i, v := range values {
		if _, number := v.(int); !number {
			values[i] = html.EscapeString(terminal.Printable(fmt.Sprint(v)))
		}
	}
	fmt.Fprintf(p, markup+"\n", values...)
}

// HTML is one page that loads nothing and runs nothing: the table, and then each failure with its difference.
func (b Book) HTML() []byte {
	groups, tests := b.columns()
	p := &page{}
	p.WriteString(head)
	p.add(`<div class="wide" tabindex="0"><table><thead><tr><th>Submission<th>Verdict<th>Score<th>Tests passed`)
	for _, name := range groups {
		p.add(`<th>Group %s`, name)
	}
	places := map[string]int{}
	for i, name := range tests {
		places[name] = i
		p.add(`<th>Test %s`, name)
	}
	p.add(`<tbody>`)
	for i, row := range b.Rows {
		p.add(`<tr><th scope="row"><a href="#s%d">%s</a>`, i, row.Name)
		res := row.Result
		if res == nil {
			p.add(`<td class="none" colspan="%d">not judged`, 3+len(groups)+len(tests))
			continue
		}
		passed, _ := Tally(res)
		p.add(`<td class="verdict %s">%[1]s<td>%s<td>%d of %d`, res.Verdict, Points(res.Score), passed, res.TotalTests)
		scores, verdicts := cells(res, groups, tests)
		for _, score := range scores {
			p.add(`<td>%s`, score)
		}
		for n, verdict := range verdicts {
			switch verdict {
			case "":
				p.add(`<td class="none">not run`)
			case string(judge.Accepted):
				p.add(`<td class="verdict AC">AC`)
			default:
				p.add(`<td class="verdict %s"><a href="#s%dt%d">%[1]s</a>`, verdict, i, n)
			}
		}
	}
	p.add(`</table></div>`)
	for i, row := range b.Rows {
		p.add(`<section id="s%d"><h2>%s</h2>`, i, row.Name)
		if p.quote("Not judged", row.Error); row.Result != nil {
			p.judgement(i, row.Result, places)
		}
		p.add(`<p><a href="#top">Back to the table</a></section>`)
	}
	p.add(`<footer>The problem's SHA-256 is %s.</footer>`, b.ProblemSHA256)
	return p.Bytes()
}

// difference takes apart the message of the judge's own comparison, in which both sides are quoted.
var difference = lazy.Regexp(`^(line \d+(?:, token \d+)?): expected (the end of the output|(?:\.\.\.)?"(?:[^"\\]|\\.)*"(?:\.\.\.)?), got (.*)$`)

func (p *page) judgement(row int, res *judge.Result, places map[string]int) {
	passed, _ := Tally(res)
	p.add(`<p><span class="verdict %s">%[1]s</span> %d of %d tests passed, at tier %s.`, res.Verdict, passed, res.TotalTests, res.Tier)
	if res.Score != nil && res.MaxScore != nil {
		p.add(`The score is %s of %s.`, Points(res.Score), Points(res.MaxScore))
	}
	if p.quote("The problem is at fault", res.Message); res.Verdict == judge.CompileError {
		p.quote("The compiler said", res.CompileOutput)
	}
	for _, t := range res.Tests {
		if t.Verdict == judge.Accepted {
			continue
		}
		p.add(`<article id="s%dt%d"><h3>Test %s <span class="verdict %s">%[4]s</span></h3>`, row, places[t.Name], t.Name, t.Verdict)
		if m := difference().FindStringSubmatch(t.Message); m != nil {
			p.add(`<p>The first difference is at %s.<dl><dt>Expected<dd><pre class="want">%s</pre><dt>Got<dd><pre class="got">%s</pre></dl>`, m[1], m[2], m[3])
		} else {
			p.quote("Why", t.Message)
		}
		p.quote("Its stderr", t.Stderr)
		p.add(`</article>`)
	}
}

func (p *page) quote(heading, text string) {
	if text = strings.TrimSpace(text); text != "" {
		p.add(`<dl><dt>%s<dd><pre>%s</pre></dl>`, heading, text)
	}
}
