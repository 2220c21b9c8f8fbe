package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

func isolateRuns(b *bench) error {
	return b.besideIsolates("--run of an empty static program", b.isolateRun)
}

func isolateCycles(b *bench) error {
	return b.besideIsolates("--init, --run and --cleanup", b.isolateCycle)
}

// An isolateJob makes a contender of a command line, whose --init printed dir.
type isolateJob func(name string, argv []string, dir string, program []byte) contender

// besideIsolates compares brig's isolate with each other one, given the same options.
func (b *bench) besideIsolates(title string, job isolateJob) error {
	program, err := os.ReadFile(b.emptyProgram())
	b.check(err)
	// isolate keeps its locks under /run, which is in memory.
	locks, err := os.MkdirTemp("/dev/shm", "brig-bench-")
	b.check(err)
	b.cleanup(func() { os.RemoveAll(locks) })
	config := fmt.Sprintf("box_root = %s\nlock_root = %s\n", b.tempDir(), locks)
	b.check(os.Setenv("BRIG_ISOLATE_CONFIG", b.file("isolate.cf", []byte(config))))
	b.cleanup(func() { os.Unsetenv("BRIG_ISOLATE_CONFIG") })

	prepare := func(name, path string, options []string) contender {
		argv := slices.Concat([]string{path, "--silent", "--box-id=" + strconv.Itoa(*boxFlag)}, options)
		dir, err := exec.Command(path, append(slices.Clone(argv[1:]), "--init")...).Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			err = fmt.Errorf("%s --init: %s", path, exit.Stderr)
		}
		b.check(err)
		cleanup := b.process(name, append(slices.Clone(argv), "--cleanup")...)
		b.cleanup(func() { _ = cleanup.run() })
		return job(strings.Join(append([]string{name}, options...), " "), argv, strings.TrimSpace(string(dir)), program)
	}
	const ours = "brig's isolate"
	if len(*isolateFlag) == 0 {
		b.note("there is no other isolate to compare with: give -isolate")
		b.compare(title, b.process("bare fork and exec", b.emptyProgram()), prepare(ours, b.binary("isolate"), nil))
	}
	for _, words := range *isolateFlag {
		t := b.compare(title, prepare(words[0], words[0], words[1:]), prepare(ours, b.binary("isolate"), words[1:]))
		b.atMost(fmt.Sprintf("%s, times %s", t.Rows[1].Name, t.Rows[0].Name), t.Rows[1].Ratio, 1.15)
	}
	return nil
}

func (b *bench) isolateRun(name string, argv []string, dir string, program []byte) contender {
	b.check(os.WriteFile(filepath.Join(dir, "box", "program"), program, 0o755))
	return b.process(name, slices.Concat(argv, []string{"--time=1", "--wall-time=10", "--run", "--", "./program"})...)
}

func (b *bench) isolateCycle(name string, argv []string, dir string, program []byte) contender {
	create, remove := b.process(name, append(slices.Clone(argv), "--init")...), b.process(name, append(slices.Clone(argv), "--cleanup")...)
	run := b.isolateRun(name, argv, dir, program)
	return contender{name: name, run: func() error {
		return errors.Join(create.run(), os.WriteFile(filepath.Join(dir, "box", "program"), program, 0o755), run.run(), remove.run())
	}}
}
