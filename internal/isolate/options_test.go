package isolate

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func parse(t *testing.T, line string) *options {
	t.Helper()
	o, err := parseOptions(strings.Fields(line), false)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return o
}

func TestSpellingsOfOneCommandLine(t *testing.T) {
	for plain, others := range map[string][]string{
		"--run --silent --full-env --time=1 -- a": {"-set1 --run a", "-set 1 --run a", "a --ru --sil --fu --time 1", "--run --run -s -e -t 9 -t 1e0 a"},
		"--run --wall-time=1 -- a":                {"--run --wall=1 a", "--run a -w1", "--run -w 1.000 a"},
		"--run --processes -- a":                  {"--run -p a", "--run -p0 a", "--run --proc=0 a", "--run -p5 -p a"},
		"--run --processes -- 5 a":                {"--run -p 5 a", "--run --processes 5 a"},
		"--run --stderr=e -- a":                   {"--run --stderr-to-stdout -r e a"},
		"--run --stderr-to-stdout -- a":           {"--run -r e --stderr- a"},
		"--run --meta=- -- - a":                   {"--run -M - - a"},
		// Flags that isolate 2.6 lacks take none of its abbreviations.
		"--run --no-default-dirs --cg --cg-mem=1 -- a": {"--run --n --cg --cg-=1 a", "--run --no- --cg --cg-m 1 a"},
		"--run --no-cg-timing -- a":                    {"--run --cg-t --no-c a"},
	} {
		want := parse(t, plain)
		for _, line := range others {
			if got := parse(t, line); !reflect.DeepEqual(got, want) {
				t.Errorf("%q differs from %q:\n%+v\n%+v", line, plain, got, want)
			}
		}
	}
}

func TestValuesReachTheirFields(t *testing.T) {
	got := parse(t, "--run -b2147483647 -t.5 -x1.5 -w2 -m3 -k4 -f5 --core=6 --cg --cg-mem=7 -n8 -p9 -q10,11 -vv -- a -t 3")
	want := &options{
		command: "run", argv: []string{"a", "-t", "3"}, box: 1<<31 - 1, verbose: 2, dirs: defaultDirs(),
		cpu: 500 * time.Millisecond, extra: 1500 * time.Millisecond, wall: 2 * time.Second,
		mem: 3, stack: 4, fileSize: 5, core: 6, cg: true, cgMem: 7, openFiles: 8, processes: 9, quota: quota{10, 11},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if o := parse(t, "--run -t 1e-30 a"); o.cpu == 0 {
		t.Error("a tiny limit became no limit")
	}
	if o, _ := parseOptions(strings.Fields("--run a -s"), true); o.silent || len(o.argv) != 2 {
		t.Errorf("POSIXLY_CORRECT: %+v", o)
	}
}

func TestBadOptionsNameTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"":                             "no command",
		"--init --run":                 "one command",
		"--run":                        "needs a program",
		"--init a":                     "takes no program",
		"--run a --bogus":              `unknown option "--bogus"`,
		"--run a --=1":                 "unknown option",
		"--run a -sZ":                  `unknown option "-Z"`,
		"--run a --st=1":               "--st is ambiguous",
		"--run=1 a":                    "takes no value",
		"--run a -t":                   "-t needs a value",
		"--run a -t abc":               `--time: "abc" is not a number of seconds`,
		"--run a -t 1s":                "seconds",
		"--run a -w -1":                "seconds",
		"--run a -x NaN":               "seconds",
		"--run a -t inf":               "seconds",
		"--run a -m 64M":               "kilobytes",
		"--run a -m 99999999999":       "whole number",
		"--run a -pabc":                "whole number",
		"--init -b 2147483648":         "from 0 to 2147483647",
		"--init -b -1":                 "from 0 to 2147483647",
		"--init -q 1":                  "BLOCKS,INODES",
		"--init --as-uid=1":            "go together",
		"--init --as-uid=4294967295":   "whole number",
		"--run a --cg-mem=1":           "need --cg",
		"--run a --cg-timing":          "need --cg",
		"--run a -E =x":                "names no variable",
		"--run a --stdin=":             "empty",
		"--run a -d a:rw,dev":          `unknown option "rw,dev"`,
		"--run a -d a=rel":             "must begin with /",
		"--run a -d a/../b":            `no ".."`,
		"--run a -d /=/usr":            "below /",
		"--run a -d a=/usr:tmp":        "no source",
		"--run a -d a=ext4:fs":         "TYPE is proc",
		"--run a -d proc:fs":           "PATH=TYPE:fs",
		"--run a" + manyDirs(300):      "more than 200 rules",
		"--run a --syscalls=keyctl -s": "whole number",
	} {
		if _, err := parseOptions(strings.Fields(line), false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", line, err, want)
		}
	}
}

func manyDirs(n int) (line string) {
	for i := range n {
		line += " -d a" + strings.Repeat("b", i)
	}
	return line
}

func TestDirectoryRulesKeepTheirPlace(t *testing.T) {
	for line, want := range map[string]string{
		"":                                     "/box /bin=/bin /dev /dev/shm=tmpfs /lib=/lib /lib64=/lib64 /proc=proc /tmp /usr=/usr",
		"-d etc -d //tmp/=/a -d /lib= -d dev=": "/box /bin=/bin /dev/shm=tmpfs /lib64=/lib64 /proc=proc /tmp=/a /usr=/usr /etc=/etc",
		"-D -d a -d usr -d bin= -d bin=/b":     "/bin=/b /usr=/usr /a=/a",
	} {
		var got []string
		for _, r := range parse(t, "--run a "+line).mounted() {
			got = append(got, strings.TrimSuffix(r.in+"="+r.out, "="))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gives %q", line, got)
		}
	}
}

func TestEnvironmentRules(t *testing.T) {
	inherited := []string{"A=1", "AB=2", "EMPTY="}
	for line, want := range map[string]string{
		"":                                  "LIBC_FATAL_STDERR_=1",
		"-EA -EMISSING -EEMPTY -EC=x=y":     "A=1 C=x=y EMPTY= LIBC_FATAL_STDERR_=1",
		"-EA=5 -EA=6 -ELIBC_FATAL_STDERR_=": "A=6",
		"-EA= -e":                           "AB=2 EMPTY= LIBC_FATAL_STDERR_=1",
		"-EMISSING=1 -EMISSING":             "LIBC_FATAL_STDERR_=1",
	} {
		got := parse(t, "--run a "+line).environment(inherited)
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%q gives %q", line, got)
		}
	}
}

func TestEveryFlagIsDocumentedAndHasAnEffect(t *testing.T) {
	for _, name := range []string{"usage.txt", "../../docs/man/isolate.1"} {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range flags {
			if !strings.Contains(strings.ReplaceAll(string(text), `\-`, "-"), "--"+f.long) {
				t.Errorf("%s lacks --%s", name, f.long)
			}
		}
	}
	for _, f := range flags {
		var o options
		if err := o.set(f.long, "7", true); err == nil && reflect.DeepEqual(o, options{}) {
			t.Errorf("--%s does nothing", f.long)
		}
	}
}

func FuzzOptions(f *testing.F) {
	f.Add("--cg -s -b 7 -M m -t 5.0 -x 1.0 -p60 --cg-timing -E HOME=/tmp -d /etc:noexec --run -- /bin/bash run.sh")
	f.Add("-set1 --wall=1 --dir=/tmp=/a:rw --dir=/dev/shm:tmp -d a=./b -d x=proc:fs a --ru")
	f.Add("--init -q 1,2 --as-uid 1 --as-gid 1")
	f.Fuzz(func(t *testing.T, line string) {
		o, err := parseOptions(strings.Split(line, " "), false)
		if err != nil {
			if meta := failure(err).meta(); strings.Count(meta, "\n") != 2 {
				t.Fatalf("the message broke out of its line: %q", meta)
			}
			return
		}
		if o.cpu < 0 || o.wall < 0 || o.extra < 0 || o.box > 1<<31-1 || (o.command == "run") != (len(o.argv) > 0) {
			t.Fatalf("accepted %+v", o)
		}
		for _, r := range o.mounted() {
			if len(r.in) < 2 || r.in[0] != '/' || strings.Contains(r.in+"/", "/../") || strings.Contains(r.in, ":") {
				t.Fatalf("accepted the path %q", r.in)
			}
		}
	})
}
