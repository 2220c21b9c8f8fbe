package jsengine_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/wasm"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var patient = brig.Limits{CPU: time.Minute, Wall: 2 * time.Minute}

// eachEngine runs a test on the built-in engine in each of its three homes.
func eachEngine(t *testing.T, test func(*testing.T, brig.Runner)) {
	testenv.Tool(t, "npm", "install Node.js")
	if _, err := wasm.Install(t.Context(), "", "", io.Discard); err != nil {
		testenv.Missing(t, "%v", err)
	}
	for _, provider := range []string{"quickjs", "wasm", "native"} {
		t.Run(provider, func(t *testing.T) {
			test(t, serve(t, provider, "builtin"))
		})
	}
}

// serve uses the real command, whose engines the race detector does not slow down.
func serve(t *testing.T, provider, command string) brig.Runner {
	t.Helper()
	config := fmt.Sprintf("providers = [%q]\nlanguages.javascript.command = %q", provider, command)
	runner, err := daemontest.Start(t, daemontest.Options{Config: config, Home: os.Getenv("BRIG_HOME")}).Client()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { runner.Close() })
	return runner
}

type runnerOrSession interface {
	Run(context.Context, brig.Request) (*brig.Result, error)
}

func run(t *testing.T, runner runnerOrSession, req brig.Request) *brig.Result {
	t.Helper()
	req.Limits = patient
	res, err := runner.Run(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return res
}

func TestScriptsBehaveAsOnNode(t *testing.T) {
	testenv.Tool(t, "node", "install Node.js")
	node := serve(t, "native", "node")
	names, _ := filepath.Glob("testdata/like-node/*")
	requests, wanted := map[string]brig.Request{}, map[string]*brig.Result{}
	for _, name := range names {
		code, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		requests[name] = brig.Request{
			Language: filepath.Ext(name)[1:], Code: string(code), Args: []string{"--flag", "two words"}, Env: map[string]string{"MODE": "a=b"},
			Stdin: "one\r\n\ntwo\n" + strings.Repeat("é€\n", 12_000) + "no newline",
			Files: []brig.File{
				{Path: "data.json", Text: `{"a": [1]}`},
				{Path: "lib/twice.js", Text: "module.exports = (n) => 2 * n"},
				{Path: "lib/half.mjs", Text: "export const half = (n) => n / 2"},
				{Path: "lib/shapes.ts", Text: "export interface Shape { side: number }\nexport const area = (s: Shape) => s.side ** 2"},
			},
		}
		wanted[name] = run(t, node, requests[name])
		if res := wanted[name]; res.Stdout == "" && !strings.Contains(name, "rejects") {
			t.Errorf("%s prints nothing on Node: %s", name, conformance.Describe(res))
		}
	}
	eachEngine(t, func(t *testing.T, runner brig.Runner) {
		for _, name := range names {
			got, want := run(t, runner, requests[name]), wanted[name]
			if got.ExitCode != want.ExitCode {
				t.Errorf("%s: Node exits with %d, and the engine gave %s", name, want.ExitCode, conformance.Describe(got))
			}
			gotLines := strings.Split(got.Stdout+"\x00", "\n")
			for i, line := range strings.Split(want.Stdout+"\x00", "\n") {
				if gotLines[i] != line {
					t.Errorf("%s, line %d:\nNode:   %.300q\nengine: %.300q\n%s", name, i+1, line, gotLines[i], got.Stderr)
					break
				}
			}
		}
	})
}

func TestFailuresNameTheAuthorsLine(t *testing.T) {
	eachEngine(t, func(t *testing.T, runner brig.Runner) {
		for _, c := range []struct {
			language, code string
			status         brig.Status
			stderr         []string
		}{
			{"js", "function f() {\n  throw new TypeError('bad')\n}\nf()", brig.Failed, []string{"TypeError: bad\n", "at f (/box/main.js:2", "main.js:4"}},
			{"js", "\uFEFF#!/usr/bin/env node\r\n\r\nthrow 'text'", brig.Failed, []string{"Uncaught 'text'"}},
			{"js", "1;\nlet = = 2", brig.Failed, []string{"SyntaxError", "main.js:2"}},
			{"js", "require('child_process')", brig.Failed, []string{"Cannot find module 'child_process'", "has only assert"}},
			{"ts", "interface I {\n  n: number\n}\n\nthrow new Error('typed')", brig.Failed, []string{"Error: typed", "main.ts:5"}},
			{"ts", "\nconst n: = 1", brig.CompileError, []string{"main.ts:2:9", "Unexpected"}},
		} {
			res := run(t, runner, brig.Request{Language: c.language, Code: c.code})
			for _, part := range c.stderr {
				if res.Status != c.status || !strings.Contains(res.Stderr, part) || strings.Contains(res.Stderr, "brig:") {
					t.Errorf("%q: want %s with %q and none of the engine's frames, got %s", c.code, c.status, part, conformance.Describe(res))
				}
			}
		}
	})
}

func TestInputIsAnsweredALineAtATime(t *testing.T) {
	runner := conformance.Local(t, "providers = ['quickjs']")
	defer runner.Close()
	stdin, ask := io.Pipe()
	answers, stdout := io.Pipe()
	go func() {
		defer ask.Close()
		lines := bufio.NewScanner(answers)
		for n := "0"; n != "50"; n = lines.Text() {
			if fmt.Fprintln(ask, n); !lines.Scan() {
				return
			}
		}
	}()
	defer stdout.Close()
	res := run(t, runner, brig.Request{
		Language: "js", Code: `require("readline").createInterface({input: process.stdin}).on("line", (n) => console.log(+n + 1))`,
		Live: brig.Live{Stdin: stdin, Stdout: stdout},
	})
	if res.Status != brig.OK || !strings.HasSuffix(res.Stdout, "49\n50\n") {
		t.Error(conformance.Describe(res))
	}
}

func TestCellsKeepTheirDeclarations(t *testing.T) {
	eachEngine(t, func(t *testing.T, runner brig.Runner) {
		session, err := runner.OpenSession(t.Context(), brig.SessionRequest{})
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range [][3]string{
			{"js", "const text = `a\nconst b = ${1}\nimport c from \"d\";`; text", `'a\nconst b = 1\nimport c from "d";'`},
			{"js", "import fs, {\n existsSync as has\n} from 'node:fs'; import * as path from 'path'; import 'os'", ""},
			{"js", "[has === fs.existsSync, path.sep]", "[ true, '/' ]"},
			{"js", "class A { static of() { return new A() } }\n[A.of()]", "[ A {} ]"},
			{"ts", "export class A { n: number = 1 }\nexport default function f(): A { return new A() }\nexport { text }\nf()", ""},
			{"js", "let text; [text, f()]", "[ undefined, A { n: 1 } ]"},
			{"ts", "const { x, y = 2 }: any = await Promise.resolve({ x: 1 }); x + y", "3"},
			{"js", "'a string alone'", "'a string alone'"},
		} {
			res := run(t, session, brig.Request{Language: c[0], Code: c[1]})
			if res.Status != brig.OK || c[2] != "" && res.Value != c[2] {
				t.Errorf("%q: want %q, got %q, %+v, %s", c[1], c[2], res.Value, res.Exception, conformance.Describe(res))
			}
		}
	})
}

func TestCellsWaitForTheirWork(t *testing.T) {
	eachEngine(t, func(t *testing.T, runner brig.Runner) {
		session, err := runner.OpenSession(t.Context(), brig.SessionRequest{})
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range [][2]string{
			{`require("fs").writeFile("a", "x", () => console.log("saved"))`, "saved\n"},
			{`void setTimeout(() => setTimeout(console.log, 5, "later"), 5)`, "later\n"},
			{`void setInterval(() => setTimeout(() => {}, 50), 5)`, ""},
			{`void setTimeout(console.log, 1e6, "never").unref()`, ""},
			{`await new Promise(r => { const i = setInterval(() => r(clearInterval(i)), 1) }); void setTimeout(console.log, 20, "mine")`, "mine\n"},
			{`async function f() { await new Promise(r => setTimeout(r, 5)); throw new Error("lost") }; f(); 1`, "lost"},
			{`Promise.reject(new Error("at once")); 1`, "at once"},
			{`console.log(require.main === module, import.meta.url, import.meta.filename === process.argv[1], __dirname)`, "true file:///box/cell.js true /box\n"},
		} {
			res := run(t, session, brig.Request{Language: "js", Code: c[0]})
			got := res.Stdout + res.Stderr
			if res.Exception != nil {
				got += res.Exception.Message
			}
			if got != c[1] {
				t.Errorf("%s: want %q, got %q, %s", c[0], c[1], got, conformance.Describe(res))
			}
		}
	})
}
