package conformance

import (
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
)

var languageCases = []Case{
	{Name: "language/typescript", Run: typescript},
	{Name: "language/python-library", Needs: Linux, Run: pythonLibrary},
	{Name: "language/pandas", Needs: Linux, Extra: "pandas", Run: pandas},
	{Name: "language/node", Needs: Linux, Extra: "node", Run: node},
	{Name: "language/c-error", Needs: Linux, Extra: "c", Run: compileError},
	compiled("c", "#include <stdio.h>\nint main(void) { printf(\"%d\\n\", 6 * 7); }"),
	compiled("cpp", "#include <iostream>\nint main() { std::cout << 6 * 7 << '\\n'; }"),
	compiled("go", "package main\nimport \"fmt\"\nfunc main() { fmt.Println(6 * 7) }"),
	compiled("rust", `fn main() { println!("{}", 6 * 7); }`),
	compiled("java", "public class Answer { public static void main(String[] a) { System.out.println(6 * 7); } }"),
}

// compiled runs code that prints 42, in /box and elsewhere. Runtimes reserve far more address space than its
// limit, and compilers need more memory.
func compiled(language, code string) Case {
	return Case{Name: "language/" + language, Needs: Linux, Extra: language, Run: func(t *T) {
		req := brig.Request{Language: language, Code: code, Limits: brig.Limits{MemoryBytes: 256 * mib}}
		t.Prints(req, "42\n")
		req.Cwd = "/tmp"
		t.Prints(req, "42\n")
	}}
}

func typescript(t *T) {
	t.Prints(brig.Request{Language: "TS", Code: "enum N { Six = 6 }\nconst n: number = N.Six * 7; console.log(`${n}`)"}, "42\n")
}

func pythonLibrary(t *T) { t.Prints(Python(Program("library.py")), "42 [1, 2]\n") }

// pandas is Debian's, whose numpy finds its libraries through /etc/alternatives.
func pandas(t *T) {
	t = t.With(`languages.python.command = "/usr/bin/python3"`)
	t.Prints(Python(`import pandas; print(pandas.DataFrame({"k": [1, 1], "v": [40, 2]}).groupby("k").v.sum()[1])`), "42\n")
}

func node(t *T) {
	req := JavaScript("console.log(process.release.name)")
	req.Limits.MemoryBytes = 256 * mib
	t.Prints(req, "node\n")
	if !t.enforces(brig.LimitProcesses) {
		return
	}
	// Short of threads, Node aborts or hangs.
	req.Code, req.Limits.Processes = sleepJavaScript, 4
	for req.Limits.Wall = t.Scale(time.Second); ; req.Limits.Wall *= 3 {
		if res := t.Do(req); slices.Contains(res.LimitsHit, brig.LimitProcesses) || req.Limits.Wall > patience/4 {
			t.WantHit(res, brig.LimitProcesses)
			return
		}
	}
}

func compileError(t *T) {
	res := t.Want(brig.Request{Language: "c", Code: "int main(void) { return undeclared_name; }"}, brig.CompileError)
	if !strings.Contains(res.CompileOutput, "undeclared_name") || res.Stdout != "" {
		t.Errorf("want the compiler's complaint, got %s", Describe(res))
	}
}
