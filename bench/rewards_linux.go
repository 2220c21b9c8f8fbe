package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
	"github.com/brig-sandbox/brig/local"
)

var (
	humanEvalFlag = flag.String("humaneval", "", "`path` of HumanEval.jsonl (default: generated tasks of its shape)")
	samplesFlag   = flag.Int("samples", 1000, "samples that the overload scenario judges")
)

// An evalTask has HumanEval's fields.
type evalTask struct {
	Prompt   string `json:"prompt"`
	Solution string `json:"canonical_solution"`
	Test     string `json:"test"`
	Entry    string `json:"entry_point"`
}

func generatedTask(i int) evalTask {
	t := evalTask{
		Entry: "total", Prompt: fmt.Sprintf("def total(numbers):\n    \"\"\"Adds %d to the sum of the numbers.\"\"\"\n", i),
		Solution: fmt.Sprintf("    return sum(numbers) + %d\n", i), Test: "def check(candidate):\n",
	}
	if i%7 == 0 { // about as often as in HumanEval
		t.Prompt = "from typing import List\n" + t.Prompt
	}
	for n := range 9 {
		t.Test += fmt.Sprintf("    assert candidate([%d, 1, 2]) == %d\n", n, n+3+i)
	}
	return t
}

func (t evalTask) tests() string { return t.Test + "\ncheck(" + t.Entry + ")\n" }

func (t evalTask) verdict(b *bench, runner brig.Runner, limits brig.Limits) (judge.Verdict, error) {
	p, err := judge.New(judge.Inline{TestCode: t.tests(), TestSetup: t.Prompt, Functions: []string{t.Entry}})
	if err != nil {
		return "", err
	}
	for {
		res, err := judge.Run(b.ctx, runner, p, judge.Submission{Language: "python", Code: t.Prompt + t.Solution, Limits: limits})
		if err == nil {
			return res.Verdict, nil
		} else if !errors.Is(err, brig.ErrAtCapacity) {
			return "", err
		}
	}
}

func evalTasks(b *bench) (tasks []evalTask) {
	if *humanEvalFlag == "" {
		b.note("the tasks are generated; name the data set with -humaneval")
		for i := range 164 {
			tasks = append(tasks, generatedTask(i))
		}
		return tasks
	}
	data, err := os.ReadFile(*humanEvalFlag)
	b.check(err)
	for line := range bytes.Lines(bytes.TrimSpace(data)) {
		var t evalTask
		b.check(json.Unmarshal(line, &t))
		tasks = append(tasks, t)
	}
	return tasks
}

// inPool does n jobs on so many goroutines.
func inPool(workers, n int, job func(i int) error) error {
	var taken atomic.Int64
	var all sync.WaitGroup
	errs := make([]error, workers)
	for w := range workers {
		all.Go(func() {
			for i := int(taken.Add(1)) - 1; i < n && errs[w] == nil; i = int(taken.Add(1)) - 1 {
				errs[w] = job(i)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

// cpuSpent is the time of this process, and of all its descendants that have ended.
func cpuSpent() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var u syscall.Rusage
		_ = syscall.Getrusage(who, &u)
		total += time.Duration(u.Utime.Nano() + u.Stime.Nano())
	}
	return total
}

func (b *bench) warmRunner() brig.Runner {
	runner, err := local.New(local.WithProviders("native"), local.WithPool())
	b.check(err)
	b.cleanup(func() { runner.Close() })
	return runner
}

func humanEval(b *bench) error {
	tasks, cores := evalTasks(b), runtime.NumCPU()
	path, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output() // past a version manager's shim
	b.check(err)
	bare := func() error {
		return inPool(cores, len(tasks), func(i int) error {
			return exec.Command(string(path), "-c", tasks[i].Prompt+tasks[i].Solution+"\n"+tasks[i].tests()).Run()
		})
	}
	judged := func(runner brig.Runner) error {
		return inPool(2*cores, len(tasks), func(i int) error {
			verdict, err := tasks[i].verdict(b, runner, brig.Limits{})
			if err == nil && verdict != judge.Accepted {
				err = fmt.Errorf("task %d got %s", i, verdict)
			}
			return err
		})
	}
	const unsandboxed, sandboxed = "a pool of python3 processes, with the tests inside", "judge.Run, with the tests outside"
	cpu, before := b.table("CPU time for each sample, brig's own and its start included", "ms"), cpuSpent()
	b.check(bare())
	cpu.add(unsandboxed, milliseconds(cpuSpent()-before)/float64(len(tasks)))
	before = cpuSpent()
	runner := b.warmRunner()
	b.check(errors.Join(judged(runner), runner.Close()))
	cpu.add(sandboxed, milliseconds(cpuSpent()-before)/float64(len(tasks)))

	runner = b.warmRunner()
	t := b.compare(fmt.Sprint("all ", len(tasks), " tasks"),
		contender{name: unsandboxed, run: bare}, contender{name: sandboxed, run: func() error { return judged(runner) }})
	b.atMost("judge.Run, over the pool", t.Rows[1].Median/t.Rows[0].Median, 1)
	return nil
}

// overload judges the same samples twice: as many at once as there are cores, and then ten times as many,
// beside a program for each core that only spins.
func overload(b *bench) error {
	limits, cores := brig.Limits{CPU: 300 * time.Millisecond, Wall: 600 * time.Millisecond}, runtime.NumCPU()
	once := func(step string) string {
		return "    if numbers[0] == 0:\n        import time\n        " + step + "\n"
	}
	spin := "end = time.process_time() + %g\n        while time.process_time() < end: pass"
	kinds := []struct {
		prefix string
		want   judge.Verdict
	}{
		{once("while True: pass"), judge.TimeLimit},
		{once("time.sleep(60)"), judge.TimeLimit},
		{once(fmt.Sprintf(spin, 0.25)), judge.Accepted},
		{once(fmt.Sprintf(spin, 0.33)), judge.TimeLimit},
		{once("time.sleep(0.4)"), judge.Accepted},
		{"    return 0\n", judge.WrongAnswer},
	}
	const period = 50
	runner, t := b.warmRunner(), b.table("samples with another verdict than their due", "samples")
	round := func(name string, workers int) {
		var wrong atomic.Int64
		began := time.Now()
		b.check(inPool(workers, *samplesFlag, func(i int) error {
			task, want := generatedTask(i), judge.Accepted
			if k := i % period; k < len(kinds) {
				task.Solution, want = kinds[k].prefix+task.Solution, kinds[k].want
			}
			verdict, err := task.verdict(b, runner, limits)
			if err == nil && verdict != want {
				wrong.Add(1)
				fmt.Fprintf(os.Stderr, "%s: sample %d got %s, and not %s:\n%s\n", name, i, verdict, want, strings.TrimSpace(task.Solution))
			}
			return err
		}))
		t.add(name, float64(wrong.Load()))
		b.note("%s: %d samples in %v", name, *samplesFlag, time.Since(began).Round(time.Second))
		b.atMost("wrong verdicts, "+name, float64(wrong.Load()), 0)
	}
	round("idle", cores)
	for range cores {
		spinner := exec.CommandContext(b.ctx, "sh", "-c", "while :; do :; done")
		spinner.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		b.check(spinner.Start())
		b.cleanup(func() { _ = spinner.Process.Kill(); _ = spinner.Wait() })
	}
	round("overloaded", 10*cores)
	return nil
}
