//go:build amd64 || arm64

package isolate_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestWhatTheProgramFinds(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		b.run("/usr/bin/env").prints("LIBC_FATAL_STDERR_=1\n")
		b.run("-E LANG -E A=b=c -E LIBC_FATAL_STDERR_= /usr/bin/env").prints("LANG=C.UTF-8\nA=b=c\n")
		b.run("-e -E BRIG_HOME= /usr/bin/env").prints("PATH=/usr/bin:/bin\nLANG=C.UTF-8\nLIBC_FATAL_STDERR_=1\n")
		b.sh("", "echo $$ $PWD $(umask); echo /dev/*").
			prints("2 /box 0022\n/dev/fd /dev/full /dev/null /dev/random /dev/shm /dev/stderr /dev/stdin /dev/stdout /dev/urandom /dev/zero\n")

		b.sh("", "cd /; echo * | sed 's/ lib64//'; ! touch /x 2>/dev/null").prints("bin box dev lib proc tmp usr\n")
		b.sh("", "grep -E '^(Cap(Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs").
			prints("0000000000000000 0000000000000000 0000000000000000 1 2\n")
		b.run("-v /bin/true").exits(0, "/usr")
	})
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func TestRedirectionsOpenInsideTheBox(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		put(t, b.dir+"/in", "input\n", b.user, 0o600)
		put(t, b.dir+"/out", "to be truncated", b.user, 0o600)
		const script = "cat; pwd >&2"
		// Relative names start from /box, whatever --chdir says.
		b.sh("-c /tmp -i in -o out -r /box/err", script).prints("")
		b.sh("-c ../usr -i /box/in -o both --stderr-to-stdout", script).prints("")
		b.sh("-i /dev/null --stderr-to-stdout", script).prints("/box\n")
		if got := read(t, b.dir+"/out") + read(t, b.dir+"/err") + read(t, b.dir+"/both"); got != "input\n/tmp\ninput\n/usr\n" {
			t.Errorf("got %q", got)
		}
		b.sh("-i "+b.dir+"/in", script).exits(2, "No such file")

		cmd := b.runCommand("/bin/cat")
		cmd.Stdin = strings.NewReader("inherited")
		start(t, cmd).wait().prints("inherited")
	})
}

func TestDirectoryRules(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		dir := scratch(t, b.user, 0o777)
		put(t, dir+"/probe", read(t, site.probe), b.user, 0o755)
		mkdir(t, dir+"/sub", b.user, 0o755)

		b.sh("", "ls "+dir).exits(1, "No such file")
		b.sh("-d "+dir, dir+"/probe exit 0").exits(0)
		b.sh("-d x="+dir+":noexec", "/x/probe exit 0").exits(1, "Permission denied")
		b.sh("-d x="+dir, "touch /x/new").exits(1, "Read-only")
		b.sh("-d x=/usr -d /x/="+dir+":rw:norec", "touch /x/new").exits(0)
		stat(t, dir+"/new")
		b.sh("-d x=/nope:maybe -d y="+dir+":maybe -d tmp=", "test ! -e /x; test -d /y/sub; test ! -e /tmp").exits(0)
		b.sh("-d x="+dir+" -d x/sub=/usr", "test -d /x/sub/bin").exits(0)
		b.sh("-d x/sub=/usr -d x="+dir, "ls /x/sub").prints("")
		b.sh("-d x=./box -d y=./box/.", "test -x /x/probe; test -x /y/probe; touch /x/new").exits(1, "Read-only")
		b.sh("-d a/b:tmp -d m=tmpfs:fs:rw -d p=proc:fs", "echo 1 > /a/b/f; echo 2 > /m/f; test -d /p/2").exits(0)
		b.sh("-d a/b:tmp -d m=tmpfs:fs", "cat /a/b/f; ls /m; ! touch /m/f").prints("1\n")
		b.sh("-D -d box=./box:rw -d usr -d bin -d lib -d lib64:maybe", "touch new; test ! -e /dev; test ! -e /proc").exits(0)
		b.run("-D /bin/true").exits(2, "chdir: No such file")

		// A link that the program left cannot steer a later mount.
		b.sh("--special-files", "ln -s /usr/share link").exits(0)
		b.sh("--special-files -d box/link="+dir, "").exits(2, "Cannot mount")
	})
}

func TestRulesThatTakeRoot(t *testing.T) {
	t.Parallel()
	b := newBox(t, root)
	b.sh("-d x=/dev:dev:norec", "echo > /x/null").exits(0)
	b.sh("-d x=/dev:norec", "echo > /x/null").exits(1, "Permission denied")
	b.sh("-d s=sysfs:fs -d p=devpts:fs", "ls /s/class/net /p").prints("/p:\nptmx\n\n/s/class/net:\nlo\n")
}

func TestDescriptorsAndNetworkAreSharedOnlyOnRequest(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		f, err := os.Open(canary(t, b.scratch+"/canary", b.user, 0o600))
		check(t, err)
		defer f.Close()
		withFour := func(line string, more ...string) result {
			cmd := b.runCommand(line, more...)
			cmd.ExtraFiles = []*os.File{nil, f}
			return start(t, cmd).wait()
		}
		withFour("/bin/ls /proc/self/fd").prints("0\n1\n2\n3\n") // 3 is the listing's own
		withFour("--inherit-fds -p -- /bin/sh -c", "cat <&4; ls -l /proc/self/fd | grep -e /locks -e /boxes -e /meta -e brig-init; :").prints("canary\n")

		server, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer server.Close()
		dial := fmt.Sprintf(": > /dev/tcp/127.0.0.1/%d", server.Addr().(*net.TCPAddr).Port)
		b.sh("", dial).exits(1, "Connection refused")
		b.sh("--share-net", dial).exits(0)
	})
}

func TestTerminalIsSharedOnlyOnRequest(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		for options, want := range map[string]string{"": "0\nafter\n", "--tty-hack": "1\nafter\n"} {
			master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
			check(t, err)
			defer master.Close()
			check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
			n, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
			check(t, err)
			terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
			check(t, err)
			defer terminal.Close()
			_, err = master.WriteString(map[string]string{"--tty-hack": "\n"}[options] + "after\n")
			check(t, err)

			// A process can read its terminal only from the foreground: first the program, then the shell again.
			cmd := b.user.command(t, "/bin/sh", append([]string{"-ec", `"$@"; read line; echo $line`, "sh"}, b.runCommand(options+" ./probe foreground").Args...)...)
			cmd.Stdin, cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = terminal, true, true
			start(t, cmd).wait().prints(want)
		}
	})
}

func (b *box) calls(options string) result {
	b.t.Helper()
	r := b.run(options + " ./probe calls").exits(0)
	return r.withMeta(r.stdout)
}

func TestSyscallFlags(t *testing.T) {
	configure(t, "")
	admin, judge := newBox(t, root), newBox(t, alice)
	admin.calls("").has("flock:ENOSYS", "setlk:EPERM", "getfl:ok", "keyctl:ENOSYS", "setaffinity:ok")
	admin.calls("--syscalls=0").has("flock:ok", "setlk:ok", "keyctl:EOPNOTSUPP")
	judge.run("--syscalls=0 /bin/true").exits(2, "only root")

	configure(t, "syscall_flags = 65531\n")
	judge.calls("").has("flock:ok", "setlk:ok")
	judge.calls("--syscalls=31").has("flock:ENOSYS", "setlk:EPERM")
}

func TestPinning(t *testing.T) {
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	configure(t, fmt.Sprintf("box1.cpus = %d\nbox1.mems = 0\nbox2.cpus = 1023\n", cpu))
	b := newBoxAt(t, alice, "1")
	b.sh("", "grep Cpus_allowed_list /proc/self/status; head -1 /proc/self/numa_maps | cut -d' ' -f2").prints(fmt.Sprintf("Cpus_allowed_list:\t%d\nbind:0\n", cpu))
	b.calls("").has("setaffinity:EPERM")
	newBoxAt(t, alice, "2").run("/bin/true").exits(2, "box2.cpus")
}
