package grades

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
)

// formula finds what a spreadsheet would compute: at the start of a cell, or after a character at which a
// spreadsheet set to another separator would begin one.
var formula = lazy.Regexp(`(^|[;,])([\s\pZ"]*[=+\-@＝＋－＠])`)

func cell(text string) string {
	text = strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(terminal.Printable(text))
	return formula().ReplaceAllString(text, "$1'$2")
}

// CSV has a row for each submission. It begins with the byte order mark by which Excel knows UTF-8.
func (b Book) CSV() []byte {
	groups, tests := b.columns()
	heading := []string{"submission", "verdict", "score", "max_score", "tests_passed", "total_tests", "cpu_seconds", "memory_mib", "error"}
	for _, name := range groups {
		heading = append(heading, cell("group "+name))
	}
	for _, name := range tests {
		heading = append(heading, cell("test "+name))
	}
	rows := [][]string{heading}
	for _, r := range b.Rows {
		row := make([]string, len(heading))
		if res := r.Result; res == nil {
			row[0], row[8] = cell(r.Name), cell(r.Error)
		} else {
			passed, worst := Tally(res)
			scores, verdicts := cells(res, groups, tests)
			row = append([]string{cell(r.Name), cell(string(res.Verdict)), Points(res.Score), Points(res.MaxScore), fmt.Sprint(passed), fmt.Sprint(res.TotalTests),
				fmt.Sprintf("%.3f", worst.CPU.Seconds()), fmt.Sprintf("%.1f", float64(worst.MemoryBytes)/(1<<20)), ""}, scores...)
			for _, verdict := range verdicts {
				row = append(row, cell(verdict))
			}
		}
		rows = append(rows, row)
	}
	out := bytes.NewBufferString("\ufeff")
	w := csv.NewWriter(out)
	w.UseCRLF = true
	_ = w.WriteAll(rows) // to memory
	return out.Bytes()
}
