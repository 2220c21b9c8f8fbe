package language_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// native returns a function that runs a request, and requires a status and a part of the output.
func native(t *testing.T, config string) func(brig.Request, brig.Status, string) *brig.Result {
	runner := conformance.Local(t, "providers = ['native']\n"+config)
	t.Cleanup(func() { runner.Close() })
	return func(req brig.Request, status brig.Status, output string) *brig.Result {
		t.Helper()
		req.Limits.MemoryBytes, req.Limits.Wall = 256<<20, 2*time.Minute
		res, err := runner.Run(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		if res.Status != status || !strings.Contains(res.Stdout+res.Stderr, output) {
			t.Errorf("want %s with %q, got %s", status, output, conformance.Describe(res))
		}
		return res
	}
}

// Each program prints its input and its argument, and is saved as a Windows editor would save it.
func TestNineLanguages(t *testing.T) {
	for language, c := range map[string]struct{ tool, code, broken string }{
		"python":     {"python3", "import sys\nprint(input(), sys.argv[1])", ""},
		"javascript": {"node", "#!/usr/bin/env node\nconsole.log(require('fs').readFileSync(0, 'utf8').trim(), process.argv[2])", ""},
		"typescript": {"node", "import * as fs from 'fs'\nconst s: string = fs.readFileSync(0, 'utf8')\nconsole.log(s.trim(), process.argv[2])", "let x: = 1"},
		"bash":       {"bash", "if read -r s; then\n  echo \"$s $1\"\nfi\n", ""},
		"c":          {"gcc", "#include <stdio.h>\nint main(int, char **);\nint main(int n, char **a) { char s[9]; scanf(\"%8s\", s); printf(\"%s %s\\n\", s, a[1]); }", "int main() { x; }"},
		"cpp":        {"g++", "#include <cstdio>\n#ifdef __OPTIMIZE__\nint main(int, char **a) { auto s = new char[9]; scanf(\"%8s\", s); printf(\"%s %s\\n\", s, a[1]); }\n#endif", "int f();"},
		"go":         {"go", "package main\nimport \"os\"\nfunc main() { s := make([]byte, 2); os.Stdin.Read(s); os.Stdout.WriteString(string(s) + \" \" + os.Args[1] + \"\\n\") }", "package library"},
		"rust":       {"rustc", "fn main() {\n let s = std::io::stdin().lines().next().unwrap().unwrap();\n println!(\"{s} {}\", std::env::args().nth(1).unwrap());\n}", "fn main() { x }"},
		"java":       {"javac", "package p;\npublic class Echo {\n static class In {}\n public static void main(String[] a) { new In(); System.out.println(new java.util.Scanner(System.in).next() + \" \" + a[0]); }\n}", "class A { x }"},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, c.tool, "see docs/reference/languages.md")
			run := native(t, "")
			run(brig.Request{Language: language, Code: "\uFEFF" + strings.ReplaceAll(c.code, "\n", "\r\n"), Stdin: "é\n", Args: []string{"-ü"}}, brig.OK, "é -ü\n")
			if c.broken != "" {
				if res := run(brig.Request{Language: language, Code: c.broken}, brig.CompileError, ""); res.CompileOutput == "" || res.CompileOutput != res.Stderr {
					t.Errorf("want the compiler's output, got %s", conformance.Describe(res))
				}
			}
		})
	}
}

func TestHeapAndStackFollowTheLimits(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "javac", "apt install default-jdk-headless")
	run := native(t, "")
	java := `class Main {
		static int depth(int n) { return n == 0 ? 0 : 1 + depth(n - 1); }
		public static void main(String[] a) { System.out.println(new byte[Integer.parseInt(a[0]) << 20].length / depth(1 << 18)); }
	}`
	deep := brig.Limits{StackBytes: 64 << 20}
	run(brig.Request{Language: "java", Code: java, Args: []string{"160"}, Limits: deep}, brig.OK, "640\n")
	run(brig.Request{Language: "java", Code: java, Args: []string{"300"}, Limits: deep}, brig.MemoryLimit, "")
	script := "const depth = (n) => n && 1 + depth(n - 1); console.log(depth(+process.argv[2]))"
	run(brig.Request{Language: "js", Code: script, Args: []string{"200000"}, Limits: deep}, brig.OK, "200000\n")
	run(brig.Request{Language: "js", Code: script, Args: []string{"200000"}}, brig.Failed, "RangeError")
}

func TestPipPackageInAVirtualenv(t *testing.T) {
	t.Parallel()
	dir, python := t.TempDir(), testenv.Tool(t, "python3", "install Python 3")
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for name, text := range map[string]string{
		"answer.py":                     "VALUE = 42\n",
		"answer-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
		"answer-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"answer-1.0.dist-info/RECORD":   "",
	} {
		w, _ := archive.Create(name)
		_, _ = io.WriteString(w, text)
	}
	name, venv := filepath.Join(dir, "answer-1.0-py3-none-any.whl"), filepath.Join(dir, "venv")
	if err := errors.Join(archive.Close(), os.WriteFile(name, wheel.Bytes(), 0o644)); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"venv", "--without-pip", venv}, {"pip", "--python", venv + "/bin/python", "install", "--no-index", name}} {
		if out, err := exec.Command(python, append([]string{"-m"}, args...)...).CombinedOutput(); err != nil {
			testenv.Missing(t, "python3 -m %s fails (apt install python3-venv python3-pip): %v\n%s", args[0], err, out)
		}
	}
	const code = "import answer; print(answer.VALUE)"
	native(t, "")(conformance.Python(code), brig.Failed, "ModuleNotFoundError")
	run := native(t, fmt.Sprintf("[languages.python]\ncommand = %q", venv+"/bin/python"))
	run(conformance.Python(code), brig.OK, "42\n")
	run(conformance.Bash("python3 -c '"+code+"'"), brig.OK, "42\n")
	run(brig.Request{Argv: []string{"python", "-c", code}}, brig.OK, "42\n")
	run(conformance.Python(fmt.Sprintf("import os; print(os.listdir(%q))", dir)), brig.OK, "['venv']\n")
	run(conformance.Python("import answer; open(answer.__file__, 'w')"), brig.Failed, "Error")
}

// stamper is a language whose compiler adds a random line, so that each compilation can be told from the others.
const stamper = `
[languages.stamper]
command = "sh"
file = "main.st"
compile = ["{command}", "-c", ". ./{file} && echo echo $(od -An -N8 -tx8 /dev/urandom) > out"]
artifacts = ["out"]
run = ["{command}", "out"]
compile_cpu = "1s"
`

func TestCompilerHasItsOwnBoxAndLimits(t *testing.T) {
	t.Parallel()
	run := native(t, stamper)
	res := run(brig.Request{
		Language: "stamper", Code: `echo sees * "[$MODE]" "[$(cat)]"`, Stdin: "input", Env: map[string]string{"MODE": "set"}, Collect: []string{"*"},
		Files: []brig.File{{Path: "header"}, {Path: "secret", AfterCompile: true}},
	}, brig.OK, "")
	if res.CompileOutput != "sees header main.st [] []\n" || len(res.Files) != 3 || res.Files[2].Path != "secret" {
		t.Errorf("the compiler said %q, and the run had %+v", res.CompileOutput, res.Files)
	}
	res = run(brig.Request{Language: "stamper", Code: "while :; do :; done"}, brig.CompileError, "reached its cpu limit")
	if res.Usage.CPU != 0 || len(res.LimitsHit) > 0 {
		t.Errorf("the run was charged for its compiler: %s", conformance.Describe(res))
	}
	run(brig.Request{Language: "stamper", Code: "exit 0"}, brig.CompileError, "made no usable out")
}

func TestCodeIsCompiledOnceForEachOwner(t *testing.T) {
	t.Parallel()
	run := native(t, stamper)
	first := run(brig.Request{Language: "stamper"}, brig.OK, "").Stdout
	for name, c := range map[string]struct {
		req    brig.Request
		shared bool
	}{
		"other input and limits": {brig.Request{Stdin: "x", Args: []string{"y"}, Limits: brig.Limits{CPU: time.Second}}, true},
		"a late file":            {brig.Request{Files: []brig.File{{Path: "f", AfterCompile: true}}}, true},
		"an early file":          {brig.Request{Files: []brig.File{{Path: "f"}}}, false},
		"other code":             {brig.Request{Code: ":"}, false},
		"another owner":          {brig.Request{Owner: "b"}, false},
	} {
		c.req.Language = "stamper"
		if got := run(c.req, brig.OK, "").Stdout; (got == first) != c.shared {
			t.Errorf("%s: got %q after %q", name, got, first)
		}
	}
}

func TestGoBuildsUseACacheThatTheyCannotAlter(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "go", "install Go")
	const code = "package main\nimport \"strconv\"\nfunc main() { println(strconv.Itoa(42)) }"
	res := native(t, `
[languages.go]
compile = ["sh", "-c", """
{command} build -v -o main {file} || exit
for link in $(find $GOCACHE -type l | head -n 1); do
  echo linked; echo x >> $link || touch $(dirname $(readlink $link))/new || echo refused
done 2>/dev/null"""]`)(brig.Request{Language: "go", Code: code}, brig.OK, "42\n")
	// With -v, go names each package that it has to compile.
	if res.CompileOutput != "linked\nrefused\ncommand-line-arguments\n" {
		t.Errorf("the compiler said %q", res.CompileOutput)
	}
}
