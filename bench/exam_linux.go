package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
)

const balancer = `import sys
for line in sys.stdin:
    x, v, theta, omega = map(float, line.split())
    print(40 * theta + 5 * omega + x + v, flush=True)
`

func longExam(b *bench) error {
	runner := b.native()
	where, err := b.expect(runner, brig.Request{Language: "python", Code: "import sys; print(sys.executable)"}, brig.OK)
	b.check(err)
	var last *exam.Result
	sit := func() (err error) {
		last, err = exam.Run(b.ctx, runner, exam.Named("cartpole"), exam.Submission{Request: brig.Request{Language: "python", Code: balancer}})
		if err == nil && !last.Passed {
			err = errors.New(last.Message)
		}
		return err
	}
	b.check(sit())
	var lines [][]byte
	for row := last.Trajectory; len(row) > 0; row = row[40:] {
		at := func(i int) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(row[8*i:])) }
		lines = append(lines, fmt.Appendln(nil, at(0), at(1), at(2), at(3)))
	}
	source := b.file("balancer.py", []byte(balancer))
	b.note("the bare pipes carry recorded lines, so they pay for no simulator, hash or signature; Python starts cold in every row")
	t := b.compare("the whole exam",
		contender{name: "bare pipes", run: func() error { return converse(exec.Command(strings.TrimSpace(where.Stdout), source), lines) }},
		contender{name: "exam.Run", run: sit},
		b.process("the brig exam command, which also compiles the simulator", b.binary("brig"), "exam", "--provider", "native", "cartpole", source))
	b.atMost("exam.Run over bare pipes", t.row("exam.Run").Ratio, 1.5)
	return nil
}

// converse sends each line, and waits for its answer.
func converse(cmd *exec.Cmd, lines [][]byte) (err error) {
	cmd.Env = []string{"LANG=C.UTF-8"}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	answers := bufio.NewReader(out)
	for i := 0; i < len(lines) && err == nil; i++ {
		if _, err = in.Write(lines[i]); err == nil {
			_, err = answers.ReadSlice('\n')
		}
	}
	return errors.Join(err, in.Close(), cmd.Wait())
}
