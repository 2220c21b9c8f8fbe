package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
)

// passThrough copies the program's output to brig's own: every byte to a pipe or a file, and to a terminal
// what is harmless. A Runner never writes to both streams at once.
type passThrough struct {
	// raw gives a terminal every byte too.
	raw     bool
	midLine map[*os.File]bool
	filters []*terminal.Filter
	err     error
}

type passedStream struct {
	*passThrough
	to *os.File
}

func (p *passThrough) streams() (stdout, stderr io.Writer) {
	p.midLine, p.filters = map[*os.File]bool{}, nil
	return p.stream(os.Stdout), p.stream(os.Stderr)
}

func (p *passThrough) stream(to *os.File) io.Writer {
	if p.raw || !terminal.Is(to) {
		return passedStream{p, to}
	}
	filter := terminal.NewFilter(passedStream{p, to})
	p.filters = append(p.filters, filter)
	return filter
}

func (s passedStream) Write(p []byte) (int, error) {
	n, err := s.to.Write(p)
	if text := terminal.TrimColours(p[:n]); len(text) > 0 {
		s.midLine[s.to] = text[len(text)-1] != '\n'
	}
	if err != nil {
		s.err = err
	}
	return n, err
}

// finish gives the terminal back its colours and its cursor.
func (p *passThrough) finish() {
	for _, filter := range p.filters {
		_ = filter.Finish() // passedStream keeps the error
	}
}

// endLine makes sure that what brig prints next starts a line, and can be read.
func (p *passThrough) endLine() {
	p.finish()
	if p.midLine[os.Stderr] || p.midLine[os.Stdout] && sameFile(os.Stdout, os.Stderr) {
		fmt.Fprintln(os.Stderr)
	}
	clear(p.midLine)
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// statusLine reads like "cpu_limit, tier container (native), cpu 1s, wall 1.1s, memory 8.9 MiB".
func statusLine(res *brig.Result) string {
	status := string(res.Status)
	switch res.Status {
	case brig.Failed:
		status += fmt.Sprintf(" (exit code %d)", res.ExitCode)
	case brig.Signaled:
		status += fmt.Sprintf(" %d", res.Signal)
	}
	line := fmt.Sprintf("%s, tier %s (%s)", status, res.Tier, res.Provider)
	if res.Status != brig.CompileError {
		line += fmt.Sprintf(", cpu %v, wall %v, memory %s", rounded(res.Usage.CPU), rounded(res.Usage.Wall), units.Size(res.Usage.MemoryBytes))
	}
	for _, limit := range res.LimitsHit {
		if string(limit)+"_limit" != string(res.Status) {
			line += fmt.Sprintf("; reached the %s limit", limit)
		}
	}
	for _, means := range []brig.Enforcement{brig.BySampling, brig.NotEnforced} {
		if limits := limitsHeldBy(res.Enforced, means); limits != "" {
			line += fmt.Sprintf("; %s: %s", describeMeans(means), limits)
		}
	}
	return line
}

func limitsHeldBy(enforced map[brig.Limit]brig.Enforcement, means brig.Enforcement) string {
	var names []string
	for _, limit := range slices.Sorted(maps.Keys(enforced)) {
		if enforced[limit] == means {
			names = append(names, string(limit))
		}
	}
	return strings.Join(names, ", ")
}

func describeMeans(means brig.Enforcement) string {
	switch means {
	case brig.BySampling:
		return "only sampled"
	case brig.NotEnforced:
		return "not enforced"
	}
	return "by " + string(means)
}

func rounded(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Round(100 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}
