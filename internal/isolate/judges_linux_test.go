//go:build amd64 || arm64

package isolate_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestCMS(t *testing.T) {
	t.Parallel()
	install(t)
	start(t, alice.isolate(t, "--cg", "--box-id=64999", "--cleanup")).wait().prints("")
	b := newBoxAt(t, alice, "64999")
	outer := scratch(t, alice, 0o700)
	home := mkdir(t, outer+"/home", alice, 0o755)
	put(t, home+"/a", read(t, site.probe), alice, 0o755)
	put(t, home+"/input.txt", "question\n", alice, 0o755)
	put(t, home+"/output.txt", "", alice, 0o722)
	put(t, home+"/stderr.txt", "", alice, 0o722)
	run := func(limits string, argv ...string) result {
		line := `--cg --box-id=64999 --chdir=/tmp --dir=/tmp=` + home + `:rw --dir=/dev/shm:tmp --dir=/etc/alternatives=/etc/alternatives
			--env=HOME=/tmp --fsize=1048576 --stdin=/tmp/input.txt --cg-mem=131072 --stdout=/tmp/output.txt --processes=1
			--stderr=/tmp/stderr.txt --time=0.5 --wall-time=50 ` + limits + ` --meta=` + outer + `/run.log --run --`
		return start(t, alice.isolate(t, append(strings.Fields(line), argv...)...)).wait()
	}
	run("", "/bin/cat").exits(0).has("status:")
	if got := read(t, home+"/output.txt"); got != "question\n" {
		t.Errorf("output.txt holds %q", got)
	}
	run("--wall-time=0.1", "./a", "hang").exits(1).has("status:TO", "message:Time limit exceeded (wall clock)")
	run("--time=0.05", "./a", "spin", "50").exits(1).has("status:TO", "message:Time limit exceeded")
	run("", "./a", "touch", "200").exits(1).has("status:SG", "cg-oom-killed:1")

	// File modes decide what the program may write, and a later run can open up what an earlier one made.
	run("", "/bin/mkdir", "made").exits(1).has("status:RE")
	run("", "/bin/chmod", "777", "input.txt").exits(1).has("status:RE")
	check(t, os.Chmod(home, 0o777))
	run("", "/bin/mkdir", "made").exits(0)
	b.do("--cg", "--dir=/tmp="+home+":rw", "--run", "--", "/bin/chmod", "777", "-R", "/tmp/made").exits(0)
	b.do("--cg", "--cleanup").prints("")
}

func TestCMSConnectsBoxesWithFIFOs(t *testing.T) {
	t.Parallel()
	manager, contestant := newBox(t, alice), newBox(t, alice)
	fifos := mkdir(t, scratch(t, alice, 0o700)+"/fifo", alice, 0o755)
	for _, name := range []string{"/to", "/from"} {
		check(t, syscall.Mkfifo(fifos+name, 0))
		check(t, os.Chmod(fifos+name, 0o666))
	}
	common := "--cg --dir=/fifo0=" + fifos + ":rw "
	const redirect = "--stdin=/fifo0/to --stdout=/fifo0/from "
	p := start(t, contestant.runCommand(common+redirect+"-- /bin/sh -c", "read n; echo $((n * 2))"))
	manager.sh(common, "exec 3>/fifo0/to 4</fifo0/from; echo 21 >&3; cat <&4").prints("42\n")
	p.wait().exits(0)

	// If the other end never comes, the limit still does.
	contestant.run(common+redirect+"-w 0.2 /bin/true").exits(1).has("status:TO", "message:Time limit exceeded (wall clock)")
}

func TestJudge0(t *testing.T) {
	t.Parallel()
	install(t)
	b := newBoxAt(t, alice, "2147483646")
	work := b.top
	put(t, work+"/stdin.txt", "world\n", alice, 0o644)
	put(t, b.dir+"/run.sh", "read name; echo hello $name $LANG; test -r /etc/passwd && echo x > /tmp/x && ./probe touch $MB", alice, 0o644)
	run := func(timing string, megabytes int) result {
		for _, name := range []string{"/stdout.txt", "/stderr.txt", "/metadata.txt"} {
			put(t, work+name, "", alice, 0o644)
		}
		line := fmt.Sprintf(`%[1]s --cg -s -b 2147483646 -M %[2]s/metadata.txt -t 5.0 -x 1.0 -w 50.0 -k 64000 -p60 %[3]s --cg-mem=128000 -f 1024 \
			-E HOME=/tmp -E PATH="/usr/local/bin:/usr/bin:/bin" -E LANG -E LANGUAGE -E MB=%[4]d -d /etc:noexec --run -- /bin/bash run.sh \
			< %[2]s/stdin.txt > %[2]s/stdout.txt 2> %[2]s/stderr.txt`, site.setuid, work, timing, megabytes)
		r := start(t, alice.command(t, "/bin/sh", "-c", line)).wait().withMeta(read(t, work+"/metadata.txt"))
		r.stdout, r.stderr = read(t, work+"/stdout.txt"), read(t, work+"/stderr.txt")
		return r
	}
	for _, timing := range []string{"--cg-timing", "--no-cg-timing"} {
		run(timing, 10).prints("hello world C.UTF-8\n").has("exitcode:0", "status:").between("cg-mem", 10000, 20000)
		// It empties tmp itself.
		stat(t, work+"/tmp/tmp/x")
		check(t, os.RemoveAll(work+"/tmp/tmp"))
	}
	run("--cg-timing", 200).exits(1).has("cg-oom-killed:1")
	put(t, work+"/compile_output.txt", "", root, 0o644)
	b.do("--cg", "--cleanup").prints("")
	wantGone(t, work)
}

func TestPiston(t *testing.T) {
	t.Parallel()
	compile, execute := newBox(t, alice), newBox(t, alice)
	runtime := scratch(t, alice, 0o755)
	put(t, runtime+"/compile", "echo 'read line; echo ready; yes $line $PISTON_LANGUAGE' > built", alice, 0o644)
	put(t, runtime+"/run", ". ./built", alice, 0o644)
	mkdir(t, compile.dir+"/submission", alice, 0o700)
	args := func(b *box, stage string) []string {
		return strings.Fields(`--run -b` + b.id + ` --meta=` + b.scratch + `/metadata.txt --cg -s -c /box/submission -E HOME=/tmp
			-E PISTON_LANGUAGE=bash --dir=` + runtime + ` --dir=/etc:noexec --processes=64 --open-files=2048 --fsize=10000
			--wall-time=50 --time=30 --extra-time=0 -- /bin/bash ` + runtime + "/" + stage)
	}
	start(t, alice.isolate(t, args(compile, "compile")...)).wait().prints("")
	start(t, alice.command(t, "mv", "--", compile.dir+"/submission", execute.dir)).wait().exits(0)
	if stat(t, compile.dir).Dev != stat(t, execute.dir).Dev {
		t.Error("a rename between boxes would fail")
	}

	cmd := alice.isolate(t, args(execute, "run")...)
	cmd.Stdin = strings.NewReader("flood\n")
	p, out := begin(t, cmd)
	if line, _ := bufio.NewReader(io.LimitReader(out, 100)).ReadString('\n'); line != "flood bash\n" {
		t.Errorf("got %q", line)
	}
	p.signal(alice, "ABRT")
	p.wait().exits(2).has("status:XX", "killed:1").between("time-wall", 0, 50).between("cg-mem", 1, 1e5)
	execute.do("--cleanup", "--cg").prints("")
}

func TestSubmissionsInThreeLanguages(t *testing.T) {
	t.Parallel()
	resolve := func(t *testing.T, name, install string) string {
		path, err := filepath.EvalSymlinks(testenv.Tool(t, name, "apt-get install "+install))
		check(t, err)
		return path
	}
	for source, commands := range map[string]func(t *testing.T) (build, run string){
		"main.cpp": func(t *testing.T) (string, string) {
			return resolve(t, "/usr/bin/g++", "g++") + " main.cpp -o a", "-- ./a"
		},
		"main.py": func(t *testing.T) (string, string) {
			return "", "-- " + resolve(t, "/usr/bin/python3", "python3") + " main.py"
		},
		"Main.java": func(t *testing.T) (string, string) {
			javac := resolve(t, "/usr/bin/javac", "default-jdk-headless")
			return javac + " -J-XX:TieredStopAtLevel=1 Main.java", "-p -d /etc -- " + filepath.Dir(javac) + "/java -XX:+UseSerialGC -Xmx2g Main"
		},
	} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, alice)
			build, run := commands(t)
			put(t, b.dir+"/"+source, read(t, "testdata/"+source), alice, 0o644)
			if build != "" {
				b.run("--cg -p -n 256 -d /etc -E PATH -- " + build).exits(0)
			}
			submit := func(limits, task string) result { return b.run("--cg --cg-mem=200000 -w 50 "+limits+" "+run, task) }
			submit("-t 20", "ok").prints("52428800\n").has("exitcode:0", "status:", "cg-oom-killed:").between("cg-mem", 50000, 150000).between("time", 0.001, 20)
			submit("-t 20", "fail").exits(1).has("status:RE", "exitcode:3")
			submit("-t 0.3", "spin").exits(1).has("status:TO", "killed:1").between("time", 0.3, 10)
			submit("-t 20", "hog").exits(1).has("status:SG", "exitsig:9", "cg-oom-killed:1")
		})
	}
}
