//go:build isolate_reference && (amd64 || arm64)

package isolate_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestBesideTheReference runs each command line through ioi/isolate and through this one. It wipes the
// reference's box 901.
//
//	ISOLATE_REFERENCE=/path/to/isolate-2.6 go test -tags isolate_reference -run Reference ./internal/isolate
//
// ISOLATE_REFERENCE_CG, if set, is an isolate whose --cg works on this machine.
func TestBesideTheReference(t *testing.T) {
	if os.Getenv("ISOLATE_REFERENCE") == "" {
		t.Fatal("set ISOLATE_REFERENCE to the path of isolate 2.6")
	}
	compare(t, os.Getenv("ISOLATE_REFERENCE"), nil, plainCases)
	if path := os.Getenv("ISOLATE_REFERENCE_CG"); path != "" {
		compare(t, path, []string{"--cg"}, cgCases)
	}
}

// A case is options and a program. "sh:" begins a script, and "#" the words of docs/how-to/isolate.md that own up
// to a difference: then there must be one. Each starts in a new box, and "&&" separates runs in it.
const plainCases = `
./probe exit 0
-s ./probe exit 3
./probe segv
./nope
-r err ./nope && /bin/cat err
/usr
true
-t 0.1 ./probe spin 9
-w 0.1 ./probe hang
-t 0.05 -x 2 ./probe spin 0.2
-t 0.05 -x 0.2 ./probe spin 9
-x 0.05 ./probe spin 0.2
-t 0.05 -x 2 sh: ./probe spin 0.2; exit 3
-t 0.05 -x 2 sh: ./probe spin 0.2; kill -9 $$
-f 100 -o out ./probe write 1 && -- /usr/bin/wc -c out
-m 20000 ./probe touch 30
-k 1 ./probe exit 0
-n 2 /bin/true
./probe forks
-p5 ./probe forks
-p ./probe forks
-p 5 ./probe forks
-set1 --wall=5 /bin/true
/bin/true -s
-s -i nope /bin/true
-o /usr/x /bin/true
-c nope /bin/true
-c usr /bin/true
-c ../usr /bin/pwd
-c /tmp -o out /bin/pwd && /bin/cat out
-r a --stderr-to-stdout /bin/ls nope
--stderr-to-stdout -r a /bin/ls nope && /bin/cat a
/usr/bin/env
-e -E A=1 -E B=2 -E A=3 -E LANG= -E NOPE sh: env | sort
sh: echo $$ $PPID $PWD; umask; ls /; ls /proc/self/fd; stat -c %a /box /tmp /dev/shm; id -G | wc -w
-k 900 -f 7 -m 500000 --core=8 -n 99 -p7 sh: for l in n c l s f v u; do ulimit -H$l; ulimit -S$l; done
sh: echo a > /tmp/f; echo b > /dev/shm/f; mkfifo p; ln -s x l; mkdir d && sh: cat /tmp/f; ls /dev/shm /box
--special-files sh: mkfifo p; ln -s x l && --special-files /bin/ls && /bin/ls
-d /etc:noexec sh: head -1 /etc/passwd; touch /etc/x
-d x=/nope:maybe -d tmp= /bin/ls /
-d x=/etc/passwd /bin/true
-d x=/nope /bin/true
-d usr/nope=/etc /bin/true
-d box/nope=/etc /bin/true
-d x=./box /bin/ls /x
-d x=/usr -d x/lib=/etc /bin/ls /x/lib/passwd
-d x/lib=/etc -d x=/usr /bin/ls /x/lib/passwd
-d a/b:tmp -d m=tmpfs:fs:rw -d r=tmpfs:fs sh: touch /a/b/f /m/f /r/f && -d a/b:tmp /bin/ls /a/b
-d s=sysfs:fs -d p=devpts:fs /bin/ls /s/class/net /p
-d x=/dev:dev sh: echo > /x/null
-d x=/dev sh: echo > /x/null
-D -d box=./box -d usr -d bin -d lib -d lib64:maybe /bin/ls /
./probe calls
-n 0 sh: ulimit -n
-- /usr/bin/setarch -R /bin/true # allow-list
-t abc /bin/true # not a number
-m abc /bin/true # wording
--bogus /bin/true # wording
-d a:bogus /bin/true # wording
-D /bin/true # wording
-v /bin/true # --verbose
/bin/ls /dev # own /dev
/bin/hostname # host name
/bin/cat /proc/self/cgroup # cgroup namespace
sh: grep CapBnd /proc/self/status # bounding set
-t 1 sh: ulimit -t # RLIMIT_CPU
-t 0.1 -p ./probe spin-children 2 0.2
-d m=tmpfs:fs:rw -d m/new=/usr /bin/true # writable tmpfs
--special-files sh: ln -s /usr l && --special-files -d box/l=/etc /bin/true # follows no link
`

const cgCases = `
./probe exit 0
--cg-timing -p -t 0.1 ./probe spin-children 2 9
--no-cg-timing -t 0.1 ./probe spin 9
--cg-mem=32768 ./probe touch 16
--cg-mem=32768 ./probe touch 100
--cg-mem=32768 sh: ./probe touch 100 2>/dev/null || exit 4
--no-cg-timing -t 0.1 -p ./probe spin-children 2 0.2 # every process
`

var figures = regexp.MustCompile(`(?m)\d+\.\d{3}|^(max-rss|csw-\w+|cg-mem):\d+$|^tier:.*\n|line 1: +\d+`)

func compare(t *testing.T, reference string, common []string, cases string) {
	install(t)
	docs := strings.ReplaceAll(read(t, "../../docs/how-to/isolate.md"), "`", "")
	_, differences, _ := strings.Cut(docs, "## Differences from isolate")
	transcript := func(command, runs string) (text string) {
		do := func(args ...string) result {
			return start(t, root.command(t, command, slices.Concat(common, []string{"-b", "901"}, args)...)).wait()
		}
		dir := strings.TrimSpace(do("--init").exits(0).stdout)
		put(t, dir+"/box/probe", read(t, site.probe), root, 0o755)
		for line := range strings.SplitSeq(runs, "&&") {
			options, script, isScript := strings.Cut(line, "sh:")
			args := append([]string{"--meta=" + scratch(t, root, 0o755) + "/meta", "--run"}, strings.Fields(options)...)
			if isScript {
				args = slices.Concat([]string{"-p"}, args, []string{"--", "/bin/bash", "-c", script})
			}
			r := do(args...)
			text += fmt.Sprintf("exit %d\nstdout: %s\nstderr: %s\n", r.code, r.stdout, r.stderr)
			for _, key := range r.keys {
				text += key + ":" + r.meta[key] + "\n"
			}
		}
		do("--cleanup").prints("")
		return figures.ReplaceAllString(text, "$1")
	}
	for line := range strings.Lines(strings.TrimSpace(cases)) {
		runs, admitted, differs := strings.Cut(strings.TrimSpace(line), " # ")
		theirs, ours := transcript(reference, runs), transcript(site.setuid, runs)
		if (theirs != ours) != differs {
			t.Errorf("%s\n--- the reference:\n%s--- this one:\n%s", line, theirs, ours)
		}
		if !strings.Contains(differences, admitted) {
			t.Errorf("docs/how-to/isolate.md does not mention %q among the differences", admitted)
		}
	}
}
