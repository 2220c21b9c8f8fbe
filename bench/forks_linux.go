package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/brig-sandbox/brig"
)

var unhurried = brig.Limits{CPU: time.Minute, Wall: time.Minute}

// answer opens a session and runs a request in it, which must print want.
func (b *bench) answer(runner brig.Runner, open brig.SessionRequest, req brig.Request, want string) (brig.Session, error) {
	open.Limits = unhurried
	s, err := runner.OpenSession(b.ctx, open)
	if err != nil {
		return nil, err
	}
	res, err := s.Run(b.ctx, req)
	if err == nil && (res.Status != brig.OK || res.Stdout != want) {
		err = fmt.Errorf("the status is %s, and it printed %.100q: %.500s%s", res.Status, res.Stdout, res.Stderr, res.Hint)
	}
	return s, err
}

// firstAnswer is a contender that is timed from the opening of a session to its first result.
func (b *bench) firstAnswer(name string, runner brig.Runner, open brig.SessionRequest, req brig.Request, want string) contender {
	return contender{name: name, value: func() (float64, error) {
		start := time.Now()
		s, err := b.answer(runner, open, req, want)
		took := time.Since(start)
		if err == nil {
			_, err = s.Close(b.ctx)
		}
		time.Sleep(100 * time.Millisecond) // a sandbox is torn down after Close returns
		return milliseconds(took), err
	}}
}

// prepared returns the snapshot of a session that has run a request.
func (b *bench) prepared(runner brig.Runner, open brig.SessionRequest, req brig.Request, floor brig.Kept) *brig.Snapshot {
	s, err := b.answer(runner, open, req, "")
	b.check(err)
	start := time.Now()
	made, err := s.Snapshot(b.ctx, brig.SnapshotRequest{MinimumKept: floor})
	b.check(err)
	b.note("the snapshot kept %s, in %.1f MB, and took %.0f ms", made.Kept, float64(made.Bytes)/1e6, milliseconds(time.Since(start)))
	_, err = s.Close(b.ctx)
	b.check(err)
	return made
}

func forkFiles(b *bench) error {
	const forks = 32
	runner, writable := b.runner(`providers = ["native"]`+"\n"+systemPython), brig.SessionRequest{Writable: true}
	fork := brig.SessionRequest{Snapshot: b.prepared(runner, writable, brig.Request{Language: "python", Code: `
import os
for i in range(5000):
    os.makedirs(f"{i // 100}", exist_ok=True)
    with open(f"{i // 100}/{i}", "wb") as file: file.write(os.urandom(20000))`}, brig.KeptFiles).ID}
	last := brig.Request{Argv: []string{"test", "-s", "49/4999"}}
	t := b.compare("a session's opening and first command",
		b.firstAnswer("empty and writable", runner, writable, brig.Request{Argv: []string{"test", "-d", "."}}, ""),
		b.firstAnswer("a fork", runner, fork, last, ""))
	b.atMost("a fork, over an empty session", t.row("a fork").Ratio, 1.5)

	before := b.diskUsed()
	for range forks {
		_, err := b.answer(runner, fork, last, "")
		b.check(err)
	}
	syscall.Sync()
	added := b.diskUsed() - before
	disk := b.table("disk", "MB")
	disk.add("the snapshot, packed and unpacked", float64(before)/1e6)
	disk.add(fmt.Sprint("added by ", forks, " open forks"), float64(added)/1e6)
	b.atMost(fmt.Sprint("what ", forks, " forks add, over the files' 100 MB"), float64(added)/100e6, 0.1)
	return nil
}

// diskUsed counts the blocks in brig's home, and those of the sandboxes' disks, which are open files with no name.
func (b *bench) diskUsed() (bytes int64) {
	home, seen := os.Getenv("BRIG_HOME"), map[uint64]bool{}
	count := func(info fs.FileInfo, err error) {
		if err != nil {
			return // it has gone
		}
		if stat := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
			seen[stat.Ino], bytes = true, bytes+stat.Blocks*512
		}
	}
	for _, dir := range []string{"snapshots", "cache/disks"} {
		_ = filepath.Walk(filepath.Join(home, dir), func(_ string, info fs.FileInfo, err error) error {
			count(info, err)
			return nil
		})
	}
	open, _ := filepath.Glob("/proc/self/fd/*")
	for _, fd := range open {
		if name, _ := os.Readlink(fd); strings.HasPrefix(name, home) && strings.HasSuffix(name, " (deleted)") {
			count(os.Stat(fd))
		}
	}
	return bytes
}

func forkMemory(b *bench) error {
	if os.Geteuid() != 0 || exec.Command("/usr/bin/python3", "-c", "import pandas").Run() != nil {
		b.note("left out: it needs root, and pandas in /usr/bin/python3")
		return nil
	}
	if !b.hasTools("runsc") {
		return nil
	}
	const load, use = "import pandas; table = pandas.DataFrame({'n': range(1000)})\n", "print(table.n.sum())"
	runner := b.runner(`providers = ["gvisor"]` + "\n" + systemPython)
	made := b.prepared(runner, brig.SessionRequest{}, brig.Request{Language: "python", Code: load}, brig.KeptMemory)
	t := b.compare("a session's opening and first answer from pandas",
		b.firstAnswer("a cold start and import", runner, brig.SessionRequest{}, brig.Request{Language: "python", Code: load + use}, "499500\n"),
		b.firstAnswer("a fork", runner, brig.SessionRequest{Snapshot: made.ID}, brig.Request{Language: "python", Code: use}, "499500\n"))
	b.atMost("a fork, over a cold start and import", t.row("a fork").Ratio, 0.2)
	return nil
}
