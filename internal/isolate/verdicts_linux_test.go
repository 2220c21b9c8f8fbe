//go:build amd64 || arm64

package isolate_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const stats = "time time-wall max-rss csw-voluntary csw-forced"

// ends checks the exit code, the status line, and the keys of the meta file in their order.
func (r result) ends(code int, line, keys string) result {
	r.t.Helper()
	if r.exits(code); !strings.HasSuffix("\n"+r.stderr, "\n"+line+"\n") || strings.Join(r.keys, " ") != keys {
		r.fail("want the line %q and the keys %q, got %q", line, keys, r.keys)
	}
	if code != 0 {
		r.has("message:" + line)
	}
	return r
}

func TestSuccess(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		r := b.run("./probe exit 0").has("exitcode:0", "tier:container").between("max-rss", 100, 4000)
		r.ends(0, "OK ("+r.meta["time"]+" sec real, "+r.meta["time-wall"]+" sec wall)", stats+" exitcode tier")
		if !regexp.MustCompile(`^\d+\.\d{3} \d+\.\d{3}$`).MatchString(r.meta["time"] + " " + r.meta["time-wall"]) {
			r.fail("want times with three decimals")
		}
		if r := b.do("-s", "-M", "-", "--run", "./probe", "exit", "3").exits(1); r.stderr != "" {
			r.fail("want silence")
		} else {
			r.withMeta(r.stdout).has("exitcode:3")
		}
	})
}

func TestTheProgramFails(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		b.run("./probe exit 3").ends(1, "Exited with error status 3", stats+" exitcode status message tier").has("exitcode:3", "status:RE")
		b.run("./probe segv").ends(1, "Caught fatal signal 11", stats+" exitsig status message tier").has("exitsig:11", "status:SG")

		const missing = "execve(\"./nope\"): No such file or directory\n"
		b.run("./nope").exits(1, missing).ends(1, "Exited with error status 127", stats+" exitcode status message tier").has("exitcode:127", "status:RE")
		if r := b.run("-r err ./nope").has("exitcode:127"); read(t, b.dir+"/err") != missing || strings.Contains(r.stderr, "execve") {
			r.fail("want the cause on the program's stderr alone")
		}
		b.run("-E PATH=/bin true").exits(1, `execve("true"): No such file`)
	})
}

func TestTimeLimits(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		const killed = "status message killed " + stats + " tier"
		b.run("-t 0.05 ./probe spin 50").ends(1, "Time limit exceeded", killed).has("status:TO", "killed:1").between("time", 0.05, 5)
		b.run("-w 0.1 ./probe hang").ends(1, "Time limit exceeded (wall clock)", killed).has("status:TO").between("time-wall", 0.1, 50)
		b.run("-t 0.02 -x 5 ./probe spin 0.06").ends(1, "Time limit exceeded", stats+" status message tier").between("time", 0.04, 4)
		b.run("-t 0.02 -x 0.1 ./probe spin 50").ends(1, "Time limit exceeded", killed).between("time", 0.1, 5)
		b.run("-t 0.05 -d proc= ./probe spin 50").ends(1, "Time limit exceeded", killed).between("time", 0.05, 1.5)
		b.sh("-t 0.02 -x 5", "./probe spin 0.04; exit 3").ends(1, "Time limit exceeded", stats+" status message tier")
		b.run("-t 5 -x 0.01 -w 50 ./probe spin 0.03").exits(0)
	})
}

// A busy machine can only make a kill later, so the best of many tries shows what the meter can do.
func TestTheTimeLimitIsExactWithoutAControlGroup(t *testing.T) {
	t.Parallel()
	b := newBox(t, alice)
	for _, options := range []string{"", "-p"} {
		var times []string
		for len(times) < 30 && !slices.Contains(times, "0.033") && !slices.Contains(times, "0.034") {
			times = append(times, b.run(options+" -t 0.033 ./probe spin 50").has("status:TO", "killed:1").meta["time"])
		}
		if slices.Min(times) > "0.034" {
			t.Errorf("with %q, a limit of 0.033 stopped it at %v", options, times)
		}
	}
}

func TestControlGroup(t *testing.T) {
	t.Parallel()
	for _, u := range []user{root, alice} {
		b := newBox(t, u)
		b.run("--cg --cg-mem=32768 ./probe touch 100").
			ends(1, "Caught fatal signal 9", stats+" cg-mem cg-oom-killed exitsig status message tier").
			has("status:SG", "exitsig:9", "cg-oom-killed:1").between("cg-mem", 24000, 40000)
		b.run("--cg --cg-mem=1 ./probe exit 0").exits(2, "--cg-mem is in kilobytes")
		// Nothing carries over, and page cache is not the program's memory.
		b.run("--cg --cg-mem=32768 -o big ./probe write 48").exits(0).has("cg-oom-killed:", "cg-sampled:").between("cg-mem", 1, 8000)
		b.run("--cg --cg-mem=32768 ./probe touch 16").exits(0).between("cg-mem", 16000, 24000)

		b.run("--cg -p -t 0.1 ./probe spin-children 3 50").exits(1).has("status:TO", "killed:1")
		for _, options := range []string{"--cg --cg-timing", "--cg --no-cg-timing --cg-timing", ""} {
			b.run(options+" -p ./probe spin-children 3 0.02").exits(0).between("time", 0.04, 5)
		}
		// Only the first process counts, with the children that it waits for.
		b.run("--cg --no-cg-timing -p -t 0.1 ./probe spin-children 3 0.06").exits(0).between("time", 0, 0.05)
		b.run("--cg --no-cg-timing -t 0.05 ./probe spin 50").exits(1).has("status:TO", "killed:1").between("time", 0.05, 1.5)
		b.sh("--cg --no-cg-timing -t 0.05", "./probe spin 0.08; exit 0").exits(1).has("status:TO")

		// What a killed isolate leaves goes with the box.
		p, out := begin(t, b.runCommand("--cg ./probe hang"))
		groups := fmt.Sprintf("%s/brig-%d-*", strings.TrimSpace(b.do("--print-cg-root").exits(0).stdout), p.Process.Pid)
		left, _ := filepath.Glob(groups)
		p.signal(u, "KILL")
		_, err := io.ReadAll(out)
		check(t, err)
		if p.wait(); len(left) != 1 {
			t.Fatalf("%s matched %q", groups, left)
		}
		b.do("--cg", "--cleanup").exits(0)
		eventually(t, "the group is gone", func() bool { return !exists(left[0]) }) // another clean-up may be at it
	}
}

func TestResourceLimits(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		b.run("-f 100 -o out ./probe write 1").ends(1, "Caught fatal signal 25", stats+" exitsig status message tier")
		if size := stat(t, b.dir+"/out").Size; size != 102400 {
			t.Errorf("the file has %d bytes", size)
		}
		b.run("-m 20000 ./probe touch 30").has("exitcode:7")
		b.run("-m 60000 ./probe touch 30").exits(0).between("max-rss", 30000, 36000)
		for options, want := range map[string]string{"": "1\n", "-p5": "5\n", "--cg -p5": "5\n", "-p": "20\n", "-p0": "20\n"} {
			b.run(options + " ./probe forks").prints(want)
		}
		const show = "for l in n c l s f v; do echo -n $(ulimit -H$l)/$(ulimit -S$l)' '; done"
		b.sh("", show).prints("64/64 0/0 0/0 unlimited/unlimited unlimited/unlimited unlimited/unlimited ")
		b.sh("-n 99 -k 900 -f 7 -m 500000", show).prints("99/99 0/0 0/0 900/900 7/7 500000/500000 ")
		b.sh("-n 0", "test $(ulimit -n) -ge 1024").exits(0)
		b.sh("--core=8", "ulimit -c").prints("8\n")
	})
}

func TestTheSandboxFails(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		for options, line := range map[string]string{
			"-s -i nope":             `open("nope"): No such file or directory`,
			"-o /usr/x":              `open("/usr/x"): Read-only file system`,
			"-r /nope/x":             `open("/nope/x"): No such file or directory`,
			"-c nope":                "chdir: No such file or directory",
			"-d x=/nope":             "Cannot mount /nope on x: No such file or directory",
			"-d x=/etc/passwd":       "Cannot mount /etc/passwd on x: Not a directory",
			"-d box/missing=/usr":    "Cannot mount /usr on box/missing: No such file or directory",
			"-t abc":                 `--time: "abc" is not a number of seconds from 0 to 1000000000, such as 1.5; see isolate --help`,
			"--bogus -d /etc --init": `unknown option "--bogus" (a program's own options go after --); see isolate --help`,
		} {
			b.run(options+" /bin/true").ends(2, line, "status message").has("status:XX")
			wantOwner(t, b.user, b.dir, b.dir+"/probe")
		}
		b.run("-i", "a\nstatus:OK", "/bin/true").ends(2, `open("a\nstatus:OK"): No such file or directory`, "status message")
		b.do("-M", "/nope/meta", "--run", "/bin/true").exits(2, "Failed to open metafile '/nope/meta'")
		b.do("-M", "/dev/full", "--run", "/bin/true").exits(2, "Cannot write the meta file")
		b.run("./probe exit 0").exits(0)

		b.do("--cleanup").prints("")
		b.run("/bin/true").ends(2, "Box not found, did you run `isolate --init'?", "status message").has("status:XX")
	})
}

func TestSignalsToIsolate(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		p, _ := begin(t, b.runCommand("./probe hang"))
		p.signal(b.user, "USR1")
		p.signal(b.user, "TERM")
		p.wait().ends(1, "Interrupted", "exitsig status message killed "+stats+" tier").has("exitsig:15", "status:SG")
		wantOwner(t, b.user, b.dir)

		p, _ = begin(t, b.runCommand("./probe hang"))
		p.signal(b.user, "ABRT")
		p.wait().ends(2, "Sandbox keeper received fatal signal 6", "status message killed "+stats+" tier").has("status:XX")
		wantOwner(t, b.user, b.dir)

		// The pipe ends only when the program, which has no limit, is dead too.
		p, out := begin(t, b.runCommand("./probe hang"))
		p.signal(b.user, "KILL")
		_, err := io.ReadAll(out)
		check(t, err)
		p.wait()
		b.run("--wait ./probe exit 0").exits(0)
		wantOwner(t, b.user, b.dir, b.dir+"/probe")
	})
}

func TestStoppingIsolateDoesNotSuspendTheLimits(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		fifos := scratch(t, b.user, 0o755)
		check(t, syscall.Mkfifo(fifos+"/out", 0))
		check(t, os.Chmod(fifos+"/out", 0o666))
		for line, message := range map[string]string{
			"-w 2 ./probe hang":                          "Time limit exceeded (wall clock)",
			"--cg -p -t 0.3 ./probe spin-children 2 500": "Time limit exceeded",
		} {
			p := start(t, b.runCommand("-d f="+fifos+" -o /f/out "+line))
			out, err := os.Open(fifos + "/out") // only the sandbox holds the other end
			check(t, err)
			_, err = io.ReadFull(out, make([]byte, len("ready\n")))
			check(t, err)
			p.signal(b.user, "STOP")
			_, err = io.ReadAll(out)
			check(t, err)
			out.Close()
			p.signal(b.user, "CONT")
			p.wait().exits(1).has("status:TO", "killed:1", "message:"+message).between("time", 0, 1.9)
		}
	})
}

func TestTheCallerCannotStopTheSandboxsInit(t *testing.T) {
	t.Parallel()
	p, _ := begin(t, newBox(t, alice).runCommand("./probe hang"))
	script := fmt.Sprintf(`kill -STOP $(grep -lsP '^PPid:\t%d$' /proc/[0-9]*/status | cut -d/ -f3)`, p.Process.Pid)
	start(t, alice.command(t, "/bin/bash", "-c", script)).wait().exits(1, "Operation not permitted")
	p.signal(alice, "TERM")
	p.wait().exits(1, "Interrupted")
}
