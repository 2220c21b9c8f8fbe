//go:build amd64 || arm64

package isolate_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestInitAndCleanup(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		want := site.dir + "/boxes/" + b.id
		if b.user == ordinary {
			want = site.dir + "/home/cache/isolate/" + b.id
		}
		b.sh("", "echo kept > /tmp/f; echo lost > /dev/shm/f").exits(0)
		b.sh("", "cat /tmp/f; ls /dev/shm").prints("kept\n")
		if got := read(t, b.top+"/tmp/tmp/f"); got != "kept\n" {
			t.Errorf("/tmp is not under <id>/tmp: %q", got)
		}

		b.do("--init").prints(want + "\n")
		wantOwner(t, b.user, b.dir)
		if mode := stat(t, b.dir).Mode & 0o7777; mode != 0o700 {
			t.Errorf("box has mode %o", mode)
		}
		b.sh("", "ls -A /box; ls -A /tmp").prints("")

		b.do("--cleanup").prints("")
		b.do("--cleanup").prints("")
		wantGone(t, b.top, site.dir+"/locks/"+b.id, site.dir+"/home/cache/isolate/locks/"+b.id)
	})
}

func TestABusyBox(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		cmd := b.runCommand("-p -- /bin/sh -c", "echo ready; read line; echo first > order")
		in, err := cmd.StdinPipe()
		check(t, err)
		first, _ := begin(t, cmd)
		const busy = "This box is currently in use by another process"
		b.run("/bin/true").ends(2, busy, "status message")
		b.do("--init").exits(2, busy)
		b.do("--cleanup").exits(2, busy)

		second := start(t, b.runCommand("--wait /bin/cat order"))
		eventually(t, "the second run queues", func() bool {
			return strings.Contains(read(t, "/proc/locks"), fmt.Sprintf("-> FLOCK  ADVISORY  WRITE %d ", second.Process.Pid))
		})
		in.Close()
		first.wait().exits(0)
		second.wait().prints("first\n")
	})
}

func TestTheBoxComesBackWithoutSpecialFiles(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		outside := canary(t, b.scratch+"/canary", b.user, 0o640)
		script := "mkdir -p a/b; echo x > a/b/file; ln -s " + outside + " a/b/link; ln -s " + b.scratch + " dirlink; mkfifo fifo; chmod 0 a/b a ."
		special := []string{b.dir + "/a/b/link", b.dir + "/dirlink", b.dir + "/fifo"}
		b.sh("", script).exits(0)
		wantGone(t, special...)
		wantOwner(t, b.user, b.dir, b.dir+"/a", b.dir+"/a/b/file")

		b.do("--init").exits(0)
		b.sh("--special-files", script).exits(0)
		wantOwner(t, b.user, special...)
		b.do("--cleanup").exits(0)
		wantGone(t, b.top)
	})
}

func TestATreeDeeperThanAnyPathOrDescriptorLimit(t *testing.T) {
	everyWay(t, func(t *testing.T, b *box) {
		limited := func(args ...string) result {
			cmd := b.command(args...)
			return start(t, b.user.command(t, "prlimit", append([]string{"--nofile=100"}, cmd.Args...)...)).wait()
		}
		limited("--run", "./probe", "nest", "2500", b.scratch).exits(0)
		start(t, root.command(t, "find", b.dir, "-type", "l", "-o", "!", "-uid", fmt.Sprint(b.user.uid))).wait().prints("")
		limited("--cleanup").exits(0)
		wantGone(t, b.top)
	})
}

func TestEachBoxKeepsAUIDOfItsOwn(t *testing.T) {
	configure(t, "num_boxes = 3\n")
	first := site.firstUID.Load()
	// All three ids ask for the same uid first.
	var boxes []*box
	for i, id := range []string{"1", "2147483647", "65536"} {
		b := newBoxAt(t, alice, id)
		boxes = append(boxes, b)
		for range 2 {
			b.sh("", "id -u; id -G").prints(strings.Repeat(fmt.Sprintln(first+uint32(1+i)%3), 2))
			b.do("--init").exits(0)
		}
	}
	start(t, alice.isolate(t, "-b4", "--init")).wait().exits(2, "all 3 uids for boxes are taken")
	boxes[1].do("--cleanup").exits(0)
	newBoxAt(t, alice, "4").run("-- /usr/bin/id -u").prints(fmt.Sprintln(first + 2))
}

func TestNoBoxRunsAsNobody(t *testing.T) {
	configure(t, "first_uid = 65534\nfirst_gid = 65534\n")
	newBoxAt(t, root, "0").run("-- /usr/bin/id -u").prints("65536\n")
}

func TestFiftyBoxesAtOnce(t *testing.T) {
	t.Parallel()
	// Each leaves its mark everywhere, waits until all have, and then lists what it can see.
	const script = `for d in /box /tmp /dev/shm; do : > $d/mark$1; done; echo ready; read -r _ || :
		echo /box/mark* /tmp/* /dev/shm/* /proc/[0-9]* $UID`
	var (
		boxes     []*box
		processes []*process
		inputs    []io.Closer
		outputs   []io.Reader
	)
	for range 50 {
		b := newBox(t, alice)
		cmd := b.runCommand("--cg -- /bin/bash -c", script, "bash", b.id)
		in, err := cmd.StdinPipe()
		check(t, err)
		p, out := begin(t, cmd)
		boxes, processes, inputs, outputs = append(boxes, b), append(processes, p), append(inputs, in), append(outputs, out)
	}
	uids := map[string]bool{}
	for i, b := range boxes {
		inputs[i].Close()
		seen, err := io.ReadAll(outputs[i])
		check(t, err)
		processes[i].wait().exits(0)
		uid, ok := strings.CutPrefix(string(seen), fmt.Sprintf("/box/mark%[1]s /tmp/mark%[1]s /dev/shm/mark%[1]s /proc/2 ", b.id))
		if !ok || uids[uid] {
			t.Errorf("box %s saw %q", b.id, seen)
		}
		uids[uid] = true
	}
}

func TestABoxFromBeforeAReboot(t *testing.T) {
	t.Parallel()
	b := newBox(t, alice)
	b.sh("", "mkdir /tmp/d /box/d; touch /tmp/d/f /box/d/f").exits(0)
	check(t, os.Remove(site.dir+"/locks/"+b.id))
	b.run("/bin/true").exits(2, "Box not found")
	b.as(bob).do("--init").exits(2, "belongs to a different user (uid 54321)")
	stat(t, b.top+"/tmp/tmp/d/f")
	b.do("--init").exits(0)
	b.sh("", "ls -A /box; ls -A /tmp").prints("")
}

func TestAMountInTheBoxIsLeftAlone(t *testing.T) {
	t.Parallel()
	b := newBox(t, root)
	data := scratch(t, bob, 0o755)
	canary(t, data+"/canary", bob, 0o644)
	mkdir(t, b.dir+"/data", root, 0o755)
	mounted := func(args ...string) result {
		cmd := root.command(t, "/bin/sh", append([]string{"-ec", `mount --bind "$0" box/data; exec "$@"`, data}, b.command(args...).Args...)...)
		cmd.Dir, cmd.SysProcAttr.Unshareflags = b.top, syscall.CLONE_NEWNS
		return start(t, cmd).wait()
	}
	mounted("--run", "--", "/usr/bin/stat", "-c%u", "data/canary").prints("54322\n")
	mounted("--cleanup").exits(2, `"data": something is mounted there`)
}

func TestQuotaWhereThereIsNone(t *testing.T) {
	t.Parallel()
	b := newBox(t, root)
	// The file system of the boxes is a tmpfs without quotas, for this one command.
	cmd := root.command(t, "/bin/sh", append([]string{"-ec", `mount -t tmpfs -o mode=755 none "$0"; exec "$@"`, filepath.Dir(b.top)}, b.command("--init", "-q", "100,10").Args...)...)
	cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	start(t, cmd).wait().exits(2, "Cannot set disk quota", "no user quotas")
	b.run("./probe exit 0").exits(0)

	b = newBox(t, ordinary)
	b.do("--init", "--quota=100,10").exits(2, "--quota needs root")
	b.run("./probe exit 0").exits(0)
}

func TestCommandsThatTouchNoBox(t *testing.T) {
	t.Parallel()
	install(t)
	do := func(config string, args ...string) result {
		cmd := root.isolate(t, args...)
		cmd.Env = append(cmd.Env, "BRIG_ISOLATE_CONFIG="+config)
		return start(t, cmd).wait()
	}
	for args, want := range map[string]string{"--version": "isolate 2.6", "--help": "--wall-time", "--print-cg-root": "/sys/fs/cgroup", "--check-config -v": "num_boxes = 512"} {
		if r := do("", strings.Fields(args)...).exits(0); !strings.Contains(r.stdout, want) {
			r.fail("want %q", want)
		}
	}
	do("", "--check-config").prints("")
	dir := scratch(t, root, 0o755)
	do(put(t, dir+"/bad", "\nboxroot = /a", root, 0o644), "--check-config").exits(2, dir+"/bad: line 2: boxroot: unknown key")
	do(dir+"/missing", "--check-config").exits(2, "Cannot read the configuration")
	do("/dev/zero", "--check-config").exits(2, "longer than")
	stat(t, site.dir+"/stage/opt/share/man/man1/isolate.1")
}

func TestNoConfigurationIsNeeded(t *testing.T) {
	install(t)
	check(t, os.Rename(site.config, site.config+".away"))
	defer func() { check(t, os.Rename(site.config+".away", site.config)) }()
	if r := start(t, alice.isolate(t, "--check-config", "-v")).wait().exits(0); !strings.Contains(r.stdout, "box_root = /var/local/lib/isolate\n") {
		r.fail("want the default directory")
	}
	// The default places are file systems that exist for these commands alone.
	script := `mount -t tmpfs -o mode=755 none /run; mount -t tmpfs -o mode=755 none /var/local; "$0" --init; "$0" --run -- /usr/bin/id -u; "$0" --cleanup`
	cmd := root.command(t, "/bin/sh", "-ec", script, site.setuid)
	cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	start(t, cmd).wait().prints(fmt.Sprintf("/var/local/lib/isolate/0\n%d\n", 0x70010000))
}

// A package that can take over the process at start-up would hand root to whoever runs a setuid copy.
func TestTheCommandLinksNothingThatTakesOver(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", "../../cmd/isolate").Output()
	check(t, err)
	audited := regexp.MustCompile(`^(|/cmd/isolate|/internal/(isolate|jail(/\w+)?|base/(home|quick|sealed|version|boxpath|budget|dialogue|spool|strictjson)))$`)
	for name := range strings.FieldsSeq(string(out)) {
		if ours, ok := strings.CutPrefix(name, "github.com/brig-sandbox/brig"); ok && !audited.MatchString(ours) || name == "net" {
			t.Errorf("cmd/isolate links %s", name)
		}
	}
}

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	install(t)
	testenv.Tool(t, "/usr/bin/python3", "apt-get install python3")
	_, script, _ := strings.Cut(read(t, "../../docs/how-to/isolate.md"), "\ndir=")
	script, _, _ = strings.Cut("dir="+script, "```")
	cmd := alice.command(t, "/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = scratch(t, alice, 0o755), []string{"PATH=" + filepath.Dir(site.setuid)}
	start(t, cmd).wait().prints("5\n").withMeta(read(t, cmd.Dir+"/meta.txt")).has("exitcode:0")
}
