package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
)

const (
	judgedTests = 200
	sumSource   = "#include <stdio.h>\nint main(void) { long a, b; return scanf(\"%ld %ld\", &a, &b) != 2 || printf(\"%ld\\n\", a + b) < 0; }\n"
)

func sumTest(i int) (input, answer []byte) {
	return fmt.Appendf(nil, "%d %d\n", i, i*i), fmt.Appendf(nil, "%d\n", i+i*i)
}

func manyTests(b *bench) error {
	if len(*isolateFlag) == 0 {
		return errors.New("name isolate with -isolate")
	}
	dir := b.tempDir()
	for i := range judgedTests {
		input, answer := sumTest(i)
		name := filepath.Join(dir, strconv.Itoa(i))
		b.check(errors.Join(os.WriteFile(name+".in", input, 0o644), os.WriteFile(name+".out", answer, 0o644)))
	}
	source, program := b.file("sum.c", []byte(sumSource)), filepath.Join(b.tempDir(), "sum")
	b.check(exec.Command("gcc", "-O2", "-o", program, source).Run())
	binary, err := os.ReadFile(program)
	b.check(err)

	var contenders []contender
	for _, box := range b.isolates(program) {
		contenders = append(contenders, contender{name: strings.TrimSuffix(box.name, " --run") + " in a loop", run: func() error { return box.judge(binary) }})
	}
	loops := len(contenders)
	runner := b.native()
	for _, jobs := range slices.Compact([]int{runtime.NumCPU(), 1}) {
		contenders = append(contenders, contender{name: fmt.Sprint("judge.Run, jobs=", jobs), run: func() error {
			problem, err := judge.Load(dir, judge.Settings{})
			if err != nil {
				return err
			}
			defer problem.Close()
			res, err := judge.Run(b.ctx, runner, problem, judge.Submission{Language: "c", Code: sumSource, Jobs: jobs})
			if err == nil && (res.Verdict != judge.Accepted || len(res.Tests) != judgedTests) {
				err = fmt.Errorf("the verdict is %s after %d tests", res.Verdict, len(res.Tests))
			}
			return err
		}})
	}
	contenders = append(contenders, b.process("the brig judge command, which also compiles",
		b.binary("brig"), "judge", "--provider", "native", "--jobs", strconv.Itoa(runtime.NumCPU()), dir, source))
	b.note("isolate and judge.Run have the program compiled already; isolate runs one test at a time")
	t := b.compare("all the tests", contenders...)
	for _, loop := range t.Rows[:loops] {
		b.atMost("judge.Run on every core, over "+loop.Name, t.Rows[loops].Median/loop.Median, 0.4)
	}
	return nil
}

func (box isolateBox) call(input []byte, options ...string) ([]byte, error) {
	cmd := exec.Command(box.argv[0], slices.Concat(box.argv[1:], options)...)
	if input != nil {
		cmd.Stdin = bytes.NewReader(input)
	}
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%q: %w: %s", cmd.Args, err, exit.Stderr)
	}
	return out, err
}

// judge gives each test a new box, as contest systems do.
func (box isolateBox) judge(program []byte) error {
	memory := "--mem=262144"
	if slices.Contains(box.argv, "--cg") {
		memory = "--cg-mem=262144"
	}
	if _, err := box.call(nil, "--cleanup"); err != nil { // it comes initialised
		return err
	}
	for i := range judgedTests {
		input, answer := sumTest(i)
		dir, err := box.call(nil, "--init")
		if err == nil {
			err = os.WriteFile(filepath.Join(strings.TrimSpace(string(dir)), "box", "program"), program, 0o755)
		}
		if err != nil {
			return err
		}
		output, err := box.call(input, "--silent", "--time=1", "--wall-time=4", memory, "--run", "--", "./program")
		if _, cleanupErr := box.call(nil, "--cleanup"); err != nil || cleanupErr != nil {
			return errors.Join(err, cleanupErr)
		}
		if !bytes.Equal(output, answer) {
			return fmt.Errorf("test %d printed %q", i, output)
		}
	}
	return nil
}

const (
	askerSource = `#include <stdio.h>
int main(void) {
	for (int i = 0, reply; i < 100000; i++) {
		printf("%d\n", i);
		if (fflush(stdout) || scanf("%d", &reply) != 1 || reply != i + 1) return 1;
	}
	return puts("-1") < 0;
}
`
	answererSource = `#include <stdio.h>
int main(void) {
	for (int n; scanf("%d", &n) == 1; fflush(stdout)) {
		if (n < 0) return 0;
		printf("%d\n", n + 1);
	}
	return 1;
}
`
)

func longDialogue(b *bench) error {
	dir := b.tempDir()
	b.check(errors.Join(os.WriteFile(filepath.Join(dir, "1.in"), nil, 0o644), os.WriteFile(filepath.Join(dir, "interactor.c"), []byte(answererSource), 0o644)))
	problem, err := judge.Load(dir, judge.Settings{})
	b.check(err)
	defer problem.Close()
	compiled := func(source string) string {
		program := filepath.Join(b.tempDir(), "program")
		b.check(exec.Command("gcc", "-O2", "-o", program, b.file("program.c", []byte(source))).Run())
		return program
	}
	asker, answerer, runner := compiled(askerSource), compiled(answererSource), b.native()
	t := b.compare("the whole dialogue", contender{name: "bare pipes", run: func() error { return overPipes(asker, answerer) }},
		contender{name: "judge.Run", run: func() error {
			res, err := judge.Run(b.ctx, runner, problem, judge.Submission{Language: "c", Code: askerSource, Limits: brig.Limits{CPU: 2 * time.Second}})
			if err == nil && res.Verdict != judge.Accepted {
				err = fmt.Errorf("the verdict is %s: %s", res.Verdict, res.Feedback)
			}
			return err
		}})
	b.atMost("judge.Run, over bare pipes", t.Rows[1].Median/t.Rows[0].Median, 1.5)
	return nil
}

// overPipes runs two programs, each reading what the other prints.
func overPipes(first, second string) (err error) {
	a, b := exec.Command(first), exec.Command(second)
	if a.Stdin, err = b.StdoutPipe(); err != nil {
		return err
	}
	if b.Stdin, err = a.StdoutPipe(); err != nil {
		return err
	}
	if err := a.Start(); err != nil {
		return err
	}
	return errors.Join(b.Run(), a.Wait())
}
