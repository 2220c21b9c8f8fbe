package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/units"
)

// idleStdin is how long a run on a daemon waits for a pipe's first byte.
const idleStdin = time.Second

// openStdin returns the program's input, or nil if it has none. A local run reads it while the program
// runs, so input that never comes holds nothing up. A daemon needs all of it first.
func openStdin(name string, whole bool) (io.Reader, error) {
	if name == "-" {
		return os.Stdin, nil
	}
	if name != "" {
		file, err := os.Open(name)
		if err == nil {
			if info, _ := file.Stat(); info == nil || !info.IsDir() {
				return file, nil
			}
			file.Close()
			err = fmt.Errorf("%s is a directory", name)
		}
		return nil, fault.Refuse(brig.ErrInvalidRequest, "--stdin: %w", err)
	}
	if term.IsTerminal(int(os.Stdin.Fd())) && (whole || !inForeground(os.Stdin)) {
		return nil, nil
	}
	if !whole {
		return os.Stdin, nil
	}
	stdin := bufio.NewReader(os.Stdin)
	stirred := make(chan error, 1)
	go func() {
		_, err := stdin.Peek(1)
		stirred <- err
	}()
	select {
	case err := <-stirred:
		if errors.Is(err, io.EOF) {
			return nil, nil
		}
		return stdin, err
	case <-time.After(idleStdin):
		say("stdin was idle for %v, so the program gets no input; --stdin - waits for it", idleStdin)
		return nil, nil
	}
}

// readWhole reads the input of a run on a daemon, whose own limit may be lower.
func readWhole(stdin io.Reader) ([]byte, error) {
	const most = 256 << 20
	data, err := io.ReadAll(io.LimitReader(stdin, most+1))
	switch {
	case err != nil:
		return nil, fault.Refuse(brig.ErrInvalidRequest, "reading stdin: %w", err)
	case len(data) > most:
		return nil, fault.Refuse(brig.ErrTooLarge, "stdin holds more than the %s that can be sent to a daemon: a local run has no such limit", units.Size(most))
	}
	return data, nil
}

// passThrough copies the program's output to brig's own. A Runner never writes to both streams at once.
type passThrough struct {
	midLine map[*os.File]bool
	err     error
}

type passedStream struct {
	*passThrough
	to *os.File
}

func (p *passThrough) streams() (stdout, stderr io.Writer) {
	p.midLine = map[*os.File]bool{}
	return passedStream{p, os.Stdout}, passedStream{p, os.Stderr}
}

func (s passedStream) Write(p []byte) (int, error) {
	n, err := s.to.Write(p)
	if n > 0 {
		s.midLine[s.to] = p[n-1] != '\n'
	}
	if err != nil {
		s.err = err
	}
	return n, err
}

// endLine makes sure that what brig prints next starts a line.
func (p *passThrough) endLine() {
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
