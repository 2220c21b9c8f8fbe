//go:build amd64 || arm64

package isolate_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestSetuidMetaFileHasTheCallersRights(t *testing.T) {
	t.Parallel()
	b := newBox(t, alice)
	roots := scratch(t, root, 0o775)
	check(t, os.Symlink(canary(t, roots+"/private", root, 0o600), b.scratch+"/link"))
	for _, name := range []string{roots + "/private", canary(t, roots+"/group", root, 0o660), roots + "/new", b.scratch + "/link", site.dir + "/locks/" + b.id} {
		b.do("-M", name, "--run", "/bin/true").exits(2, "Failed to open metafile", "Permission denied")
		b.do("-M", name, "--bogus").exits(2)
	}
	wantGone(t, roots+"/new")

	b.do("-M", b.scratch+"/mine", "--run", "/bin/true").exits(0)
	wantOwner(t, alice, b.scratch+"/mine")
	check(t, os.Chown(roots, 0, judges))
	b.do("-M", roots+"/by-group", "--run", "/bin/true").exits(0)
}

func TestSetuidDirectoriesHaveTheCallersRights(t *testing.T) {
	t.Parallel()
	b := newBox(t, alice)
	hidden := func(u user) string {
		dir := mkdir(t, scratch(t, u, 0o750)+"/open", u, 0o777)
		canary(t, dir+"/canary", u, 0o666)
		return dir
	}
	b.run("-d x=" + hidden(alice) + " /bin/cat /x/canary").prints("canary\n")
	roots := hidden(root)
	check(t, os.Symlink(roots, b.scratch+"/link"))
	for _, source := range []string{roots, hidden(bob), b.scratch + "/link", "./../../../../../../.." + roots} {
		b.run("-d x="+source+":rw /bin/cat /x/canary").exits(2, "Permission denied")
	}

	// The answer is the same whether or not the hidden directory exists.
	for _, source := range []string{roots, roots + "/missing"} {
		b.run("-d x="+source+":maybe /bin/true").exits(2, "Permission denied")
		b.run("-d "+site.dir+" -d "+source+"=/usr /bin/true").exits(2, "Permission denied")
	}

	// Everyone may enter this one but the caller's group.
	barred := scratch(t, root, 0o705)
	check(t, os.Chown(barred, 0, judges))
	b.run("-d x="+barred+" /bin/true").exits(2, "Permission denied")

	// Root's process stands in a hidden directory, and /proc shows the way there.
	cmd := root.command(t, "/bin/cat")
	cmd.Dir = roots
	in, err := cmd.StdinPipe()
	check(t, err)
	p := start(t, cmd)
	defer p.wait()
	defer in.Close()
	cwd := fmt.Sprintf("/proc/%d/cwd", p.Process.Pid)
	b.run("-d x="+cwd+" /bin/true").exits(2, "Cannot mount")
	b.do("-M", cwd+"/canary", "--run", "/bin/true").exits(2, "Permission denied")
	start(t, root.command(t, "/bin/cat", cwd+"/canary")).wait().prints("canary\n")
	// Nor are the command's own descriptors a way in.
	for fd := 3; fd < 10; fd++ {
		b.run(fmt.Sprintf("-d x=/proc/self/fd/%d /bin/true", fd)).exits(2, "Cannot mount")
	}
}

func TestSetuidKeepsWhatMountsRestrictAndCover(t *testing.T) {
	t.Parallel()
	b := newBox(t, alice)
	dir := scratch(t, root, 0o755)
	canary(t, mkdir(t, dir+"/with space", root, 0o755)+"/covered", root, 0o644)
	mounted := func(rule, script string) result {
		const setUp = `mount -t tmpfs -o noexec none "$0"; cp /bin/true "$0"; mount -o remount,bind,ro,noexec "$0"
			exec setpriv --reuid=54321 --regid=54321 --groups=54320 "$@"`
		cmd := root.command(t, "/bin/sh", append([]string{"-ec", setUp, dir + "/with space"}, b.runCommand("-p -d", rule, "--", "/bin/sh", "-c", script).Args...)...)
		cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
		return start(t, cmd).wait()
	}
	mounted("x="+dir, "ls /x/*").prints("true\n")
	mounted("x="+dir+":norec", "ls /x/*").exits(2, "norec", "only root")
	mounted("x="+dir+"/with space:rw", "touch /x/new; /x/true").exits(1, "Read-only", "Permission denied")
}

func TestSetuidRefusesWhatTakesRoot(t *testing.T) {
	t.Parallel()
	b := newBox(t, alice)
	for _, options := range []string{"--as-uid=0 --as-gid=0", "--as-uid=54321 --as-gid=0", "-d /dev:dev", "-d x=tmpfs:fs:dev", "-d x=sysfs:fs", "-d x=devpts:fs"} {
		b.run(options+" /bin/true").exits(2, "only root").has("status:XX")
	}
	b.run("-d x=tmpfs:fs -d y=proc:fs /bin/true").exits(0)
}

func TestSetuidIgnoresTheEnvironment(t *testing.T) {
	t.Parallel()
	install(t)
	dir := scratch(t, root, 0o755)
	config := put(t, dir+"/config", "box_root = /chosen", root, 0o644)
	for u, chosen := range map[user]bool{root: true, alice: false} {
		cmd := u.isolate(t, "--check-config", "-v")
		cmd.Env = append(cmd.Env, "BRIG_ISOLATE_CONFIG="+config, "BRIG_HOME=/chosen", "HOME=/chosen")
		if r := start(t, cmd).wait().exits(0); strings.Contains(r.stdout, "/chosen") != chosen {
			r.fail("want chosen = %v", chosen)
		}
	}

	// A copy with other privileges would obey its environment, so it does nothing.
	odd := put(t, dir+"/isolate", read(t, site.plain), bob, 0o755|os.ModeSetgid)
	start(t, alice.command(t, odd, "--check-config")).wait().exits(2, "other than setuid root")
}

func TestSetuidTrustsOnlyWhatIsRoots(t *testing.T) {
	install(t)
	init := func() result { return start(t, alice.isolate(t, "-b", "1", "--init")).wait() }
	mine, sticky := scratch(t, alice, 0o755), scratch(t, root, 0o777|os.ModeSticky)
	check(t, os.Symlink(scratch(t, root, 0o755), sticky+"/link"))
	check(t, os.Lchown(sticky+"/link", int(alice.uid), 0))
	for _, setting := range []string{"box_root = " + mine + "/boxes", "lock_root = " + mine, "box_root = " + sticky, "box_root = " + sticky + "/link"} {
		configure(t, setting)
		init().exits(2, "must belong to root")
	}
	wantGone(t, mine+"/boxes", mine+"/1")

	configure(t, "")
	check(t, os.Chmod(site.config, 0o666))
	init().exits(2, site.config+" must belong to root")

	group := mkdir(t, sticky+"/group", root, 0o775)
	configure(t, "box_root = "+group+"/boxes")
	check(t, os.Chown(group, 0, judges))
	init().exits(2, group+" must belong to root")
	check(t, os.Chown(group, 0, int(bob.uid)))
	newBoxAt(t, alice, "1")
}

func TestSetuidTrustsNoFileThatIsGoneByTheCheck(t *testing.T) {
	configure(t, "")
	check(t, os.Remove(site.config))
	check(t, syscall.Mkfifo(site.config, 0o600))
	check(t, os.Chown(site.config, int(alice.uid), 0))
	defer os.Remove(site.config)
	p := start(t, alice.isolate(t, "--check-config"))
	ended := make(chan result, 1)
	go func() { ended <- p.wait() }()
	eventually(t, "isolate ends", func() bool {
		// This opens only while isolate is reading.
		if w, err := os.OpenFile(site.config, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
			check(t, os.Remove(site.config))
			w.Close()
		}
		return len(ended) > 0
	})
	(<-ended).exits(2, site.config+" must belong to root")
}

func TestOnlyItsCreatorOrRootUsesABox(t *testing.T) {
	t.Parallel()
	b := newBox(t, alice)
	for _, args := range []string{"--init", "--cleanup", "--run /bin/true", "--wait --run /bin/true"} {
		b.as(bob).do(strings.Fields(args)...).exits(2, "This box belongs to a different user (uid 54321)")
	}
	newBox(t, bob).run("-d x="+b.dir+" /bin/true").exits(2, "Permission denied")
	b.as(root).run("-o out ./probe exit 0").exits(0)
	wantOwner(t, alice, b.dir, b.dir+"/out")
}

func TestRootActsForAUser(t *testing.T) {
	configure(t, "restricted_init = 1\n")
	b := newBox(t, root)
	forAlice := func(args ...string) result {
		return b.do(append([]string{"--as-uid=54321", "--as-gid=54321"}, args...)...)
	}
	forAlice("--init").exits(2, "different user (uid 0)")
	b.do("--cleanup").exits(0)
	b.as(alice).do("--init").exits(2, "restricted_init")
	forAlice("--init").exits(0)
	wantOwner(t, alice, b.dir)
	b.as(alice).run("/bin/true").exits(0)

	forAlice("-M", canary(t, b.scratch+"/canary", root, 0o660), "--run", "/bin/true").exits(2, "Permission denied")
	forAlice("-M", b.scratch+"/canary", "--bogus").exits(2)
	forAlice("-d", "x="+scratch(t, root, 0o770), "--run", "/bin/true").exits(2, "Permission denied")
	forAlice("--run", "/bin/true").exits(0)
}

func TestSetuidChownsAndDeletesNothingOfOthers(t *testing.T) {
	t.Parallel()
	b := newBox(t, alice)
	// The caller can link a file that they may write, and move in whatever lies in a directory of theirs.
	check(t, os.Link(canary(t, b.scratch+"/linked", bob, 0o666), b.dir+"/linked"))
	check(t, os.Link(canary(t, b.scratch+"/secret", root, 0o600), b.dir+"/secret"))
	theirs := mkdir(t, b.dir+"/theirs", root, 0o755)
	put(t, theirs+"/file", "", root, 0o600)
	check(t, os.Symlink("file", theirs+"/link"))

	for _, u := range []user{alice, root} {
		b.as(u).sh("", "test -O probe; test ! -O linked; cat secret").exits(1, "Permission denied")
	}
	wantOwner(t, root, theirs, theirs+"/file", theirs+"/link")
	b.do("--cleanup").exits(2, `"theirs": it is another user's`)
	b.do("--init").exits(2, `"theirs": it is another user's`)
	stat(t, theirs+"/file")
}

func TestSetuidGivesNobodyTheBoxsUID(t *testing.T) {
	t.Parallel()
	b := newBox(t, alice)
	// A setuid file would keep the uid for the caller after another user's box has been given it.
	b.calls("").has("chmod:ok", "chmod-setuid:EPERM", "fchmod-setgid:EPERM", "fchmodat-setuid:EPERM", "open-setuid:EPERM", "mknod-setuid:EPERM")
	put(t, b.dir+"/marked", "", alice, 0o755|os.ModeSetuid|os.ModeSetgid)
	b.run("-- /usr/bin/stat -c%a marked").prints("755\n")

	// Whoever owned the sandbox's user namespace would have every capability in it.
	host, err := os.Readlink("/proc/self/ns/user")
	check(t, err)
	b.run("/bin/readlink /proc/self/ns/user").prints(host + "\n")
	b.sh("", "grep Groups /proc/self/status | tr -d '\t '").prints("Groups:\n")
}

func TestAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	b := newBox(t, ordinary)
	b.run("-- /usr/bin/id -u").prints("54323\n")
	b.run("--as-uid=1 --as-gid=1 /bin/true").exits(2, "only root")
	b.run("--cg --cg-mem=32768 ./probe touch 16").exits(0).has("cg-sampled:1").between("cg-mem", 16000, 24000)
	b.run("--cg --cg-mem=32768 ./probe touch 100 and-stay").exits(1).has("status:SG", "exitsig:9", "cg-oom-killed:1", "cg-sampled:1")
}
