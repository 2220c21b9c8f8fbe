package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

// emptyProgram returns the path of a static program of three instructions, small enough to send with each request.
func (b *bench) emptyProgram() string { return b.file("program", tinyelf.Empty()) }

// emptyC returns the path of an empty C program, linked statically. It is the customary baseline. With its
// C library it has most of a megabyte, which no contender should have to copy for each run.
func (b *bench) emptyC() string {
	program := filepath.Join(b.tempDir(), "program")
	cc := exec.Command("cc", "-static", "-O2", "-s", "-o", program, "-xc", "-")
	cc.Stdin = strings.NewReader("int main(void) { return 0; }")
	if out, err := cc.CombinedOutput(); err != nil {
		b.check(fmt.Errorf("a C compiler with a static C library is needed: %w\n%s", err, out))
	}
	return program
}

// installed is a configuration in which a program is the interpreter of the language "installed", so that
// it is mounted in the sandbox.
func installed(program string) string {
	return fmt.Sprintf("providers = ['native']\nlanguages.installed = {command = %q, file = 'unread', run = ['{command}']}", program)
}

// programRequest carries a program as a file, and runs it.
func (b *bench) programRequest(path string) brig.Request {
	content, err := os.ReadFile(path)
	b.check(err)
	return brig.Request{Argv: []string{"./program"}, Files: []brig.File{{Path: "program", Bytes: content, Executable: true}}}
}

// native returns a Runner without a pool, and notes how it holds its limits here.
func (b *bench) native() brig.Runner { return b.nativeWith(`providers = ["native"]`) }

func (b *bench) nativeWith(config string) brig.Runner {
	runner := b.runner(config)
	res, err := b.expect(runner, b.programRequest(b.emptyProgram()), brig.OK)
	b.check(err)
	b.note("brig enforces cpu by %s, memory by %s and processes by %s",
		res.Enforced[brig.LimitCPU], res.Enforced[brig.LimitMemory], res.Enforced[brig.LimitProcesses])
	return runner
}

func (b *bench) bareAndBrig(program, config string) []contender {
	return []contender{b.process("bare fork and exec", program),
		b.request("brig", b.nativeWith(installed(program)+config), brig.Request{Language: "installed"})}
}

func launch(b *bench) error {
	program := b.emptyC()
	pair := b.bareAndBrig(program, "")
	whole := b.request("brig, building each sandbox whole", b.runner(installed(program)+"\nnative.reuse = false"), brig.Request{Language: "installed"})
	t := b.compare("an empty C program, to the result", slices.Concat(pair, []contender{whole}, b.peers(program))...)
	small := t.row("brig")

	tiny := b.emptyProgram()
	b.compare("three instructions, sent with the request", b.process("bare fork and exec", tiny),
		b.request("brig", b.runner(`providers = ["native"]`), b.programRequest(tiny)))

	heap := make([]byte, 512<<20)
	for i := 0; i < len(heap); i += os.Getpagesize() {
		heap[i] = 1
	}
	b.cleanup(debug.FreeOSMemory)
	large := b.compare("the C program, from a heap of 512 MB", pair...).row("brig")
	runtime.KeepAlive(heap)

	b.atMost("brig over bare", small.Ratio, 3.5)
	for _, box := range b.isolates(program) {
		b.atMost("brig over "+box.name, small.Median/t.row(box.name).Median, 0.45)
	}
	b.atMost("that ratio with the large heap, over that without", large.Ratio/small.Ratio, 1.5)
	return nil
}

func throughput(b *bench) error {
	program := b.emptyC()
	b.sustain(fmt.Sprint(runtime.NumCPU(), " at once"), runtime.NumCPU(), append(b.bareAndBrig(program, ""), b.peers(program)...)...)
	return nil
}

func wholeCommand(b *bench) error {
	program := b.emptyProgram()
	contenders := b.bubblewrap(program)
	if len(contenders) == 0 {
		return errors.New("install bubblewrap, or name it with -bwrap")
	}
	command := b.binary("brig")
	t := b.compare("from exec to exit", append(contenders,
		b.process("brig run", command, "run", "--min-tier", "container", "--file", program, "--", "./program"),
		b.process("brig --version, for its start-up alone", command, "--version"))...)
	b.atMost("brig run over bubblewrap", t.row("brig run").Ratio, 2)
	return nil
}

func overshoot(b *bench) error {
	// It is no multiple of a usual polling interval.
	const limit = 123 * time.Millisecond
	program := b.file("program", tinyelf.Spin())
	runner, req := b.native(), b.programRequest(program)
	req.Limits.CPU = limit
	contenders := []contender{{name: "brig", value: func() (float64, error) {
		res, err := b.expect(runner, req, brig.CPULimit)
		if err != nil {
			return 0, err
		}
		return milliseconds(res.Usage.CPU - limit), nil
	}}}
	for _, box := range b.isolates(program) {
		contenders = append(contenders, contender{name: box.name, value: func() (float64, error) {
			seconds, err := box.meta("time", fmt.Sprint("--time=", limit.Seconds()))
			return 1000*seconds - milliseconds(limit), err
		}})
	}
	b.atMost("brig's overshoot in ms", b.sample("past a limit of "+limit.String(), "ms", contenders...).row("brig").Median, 2)
	return nil
}

func reportedMemory(b *bench) error {
	runner := b.native()
	megabytes := func(title, program string) float64 {
		req := b.programRequest(program)
		contenders := []contender{{name: "brig", value: func() (float64, error) {
			res, err := b.expect(runner, req, brig.OK)
			if err != nil {
				return 0, err
			}
			return float64(res.Usage.MemoryBytes) / 1e6, nil
		}}}
		for _, box := range b.isolates(program) {
			contenders = append(contenders, contender{name: box.name, value: func() (float64, error) {
				kibibytes, err := box.meta("max-rss")
				return kibibytes * 1024 / 1e6, err
			}})
		}
		return b.sample(title, "MB", contenders...).row("brig").Median
	}
	b.atMost("the empty program's MB", megabytes("the empty C program", b.emptyC()), 2)
	touched := megabytes("one that touches 100 MB", b.file("program", tinyelf.Touch(100e6)))
	b.atMost("the error on 100 MB, in percent", math.Abs(touched-100), 3)
	return nil
}
