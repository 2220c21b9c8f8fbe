package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
)

func (b *bench) cellIn(session brig.Session, language string) contender {
	return contender{name: language + " cell", run: func() error {
		res, err := session.Run(b.ctx, brig.Request{Language: language, Code: "6 * 7"})
		if err == nil && res.Value != "42" {
			err = fmt.Errorf("the status is %s and the value %q", res.Status, res.Value)
		}
		return err
	}}
}

func warmCell(b *bench) error {
	session, err := b.native().OpenSession(b.ctx, brig.SessionRequest{})
	b.check(err)
	b.compare("6 * 7, to the signed result", b.process("bare fork and exec", b.emptyC()), b.cellIn(session, "python"), b.cellIn(session, "javascript"))
	return nil
}

func firstCell(b *bench) error {
	d, client := b.daemon("providers = ['native']\n" + systemPython)
	refilled := func() error { defer time.Sleep(50 * time.Millisecond); return b.awaitPool(d) }
	opening := contender{name: "brig over HTTP", value: func() (float64, error) {
		started := time.Now()
		session, err := client.OpenSession(b.ctx, brig.SessionRequest{})
		if err != nil {
			return 0, err
		}
		err = b.cellIn(session, "python").run()
		took := time.Since(started)
		_, closeErr := session.Close(b.ctx)
		return milliseconds(took), errors.Join(err, closeErr)
	}}
	for range 2 {
		_, err := opening.value()
		b.check(err)
	}
	// Neither contender should run beside the pool's refilling.
	bare := b.process("bare python3", "/usr/bin/python3", "-c", "print(6 * 7)")
	bare.before, opening.before = refilled, refilled
	t := b.hits(d, func() *table { return b.compare("opening a session, and its first cell", bare, opening) })
	b.atMost("brig over bare", t.row(opening.name).Ratio, 0.5)
	return nil
}

func idleSession(b *bench) error {
	daemon, runner := b.daemon(fmt.Sprintf("providers = ['native']\npool.enabled = false\nsessions.per_caller = %d", b.n+1))
	open := func() {
		session, err := runner.OpenSession(b.ctx, brig.SessionRequest{})
		b.check(err)
		b.check(b.cellIn(session, "python").run())
	}
	open() // the first pays for what all of them share
	ownBefore, pythonBefore := b.treeMegabytes(daemon.Process.Pid)
	for range b.n {
		open()
	}
	own, python := b.treeMegabytes(daemon.Process.Pid)
	own, python = (own-ownBefore)/float64(b.n), (python-pythonBefore)/float64(b.n)
	t := b.table("each further session, after one Python cell", "MB")
	t.add("the interpreter", python)
	t.add("the daemon, the sandbox's init and the agent", own)
	b.note("proportional set size, page tables and kernel stacks; the kernel's own records of namespaces and cgroups are not counted")
	b.atMost("MB beyond the interpreter", own, 8)
	return nil
}

// treeMegabytes adds up a process and its descendants, with Python's apart.
func (b *bench) treeMegabytes(pid int) (own, python float64) {
	dir := "/proc/" + strconv.Itoa(pid)
	read := func(name string) string {
		text, err := os.ReadFile(name)
		b.check(err)
		return string(text)
	}
	field := func(text, name string) (n float64) {
		_, rest, _ := strings.Cut(text, "\n"+name+":")
		_, err := fmt.Sscan(rest, &n)
		b.check(err)
		return n
	}
	const stackKiB = 16
	status := read(dir + "/status")
	own = (field(read(dir+"/smaps_rollup"), "Pss") + field(status, "VmPTE") + stackKiB*field(status, "Threads")) * 1024 / 1e6
	if strings.HasPrefix(read(dir+"/comm"), "python") {
		own, python = 0, own
	}
	lists, _ := filepath.Glob(dir + "/task/*/children")
	for _, list := range lists {
		for child := range strings.FieldsSeq(read(list)) {
			pid, _ := strconv.Atoi(child)
			more, morePython := b.treeMegabytes(pid)
			own, python = own+more, python+morePython
		}
	}
	return own, python
}
