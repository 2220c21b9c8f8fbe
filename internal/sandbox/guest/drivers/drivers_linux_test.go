package drivers_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A step is a cell, and the summary of its result.
type step struct {
	code, want string
	with       brig.Request
}

var briefly = brig.Request{Limits: brig.Limits{Wall: 300 * time.Millisecond}}

func summary(res *brig.Result) string {
	text := res.Stdout + res.Stderr
	for _, d := range res.Displays {
		text += fmt.Sprintf("[%s]%s", d.MIME, d.Text)
	}
	switch e := res.Exception; {
	case res.Status != brig.OK && (e == nil || res.Status != brig.Failed):
		return text + string(res.Status)
	case e != nil:
		return text + e.Traceback
	}
	return text + res.Value
}

// play runs the steps in one interpreter, which must last. A want that ends in … is a prefix.
func play(t *testing.T, config, language string, steps []step) {
	t.Parallel()
	runner := conformance.Local(t, "providers = ['native']\nsessions.interrupt_grace = '1m'\n"+config)
	defer runner.Close()
	s, err := runner.OpenSession(t.Context(), brig.SessionRequest{Limits: brig.Limits{CPU: time.Minute, Wall: 2 * time.Minute, DiskBytes: 8 << 20}})
	if err != nil {
		t.Fatal(err)
	}
	for i, step := range steps {
		req := step.with
		req.Language, req.Code = language, step.code
		res, err := s.Run(t.Context(), req)
		if err != nil {
			t.Fatalf("%q: %v", step.code, err)
		}
		got := summary(res)
		if prefix, loose := strings.CutSuffix(step.want, "…"); got != step.want && (!loose || !strings.HasPrefix(got, prefix)) || res.Fresh != (i == 0) {
			t.Errorf("%q:\n got %.1000q (fresh: %t)\nwant %q", step.code, got, res.Fresh, step.want)
		}
	}
}

func TestPython(t *testing.T) {
	planted := brig.Request{Files: []brig.File{{Path: "json.py", Text: "raise SystemExit(9)"}, {Path: "mine.py", Text: "def half(n):\n    raise ValueError(n)"}}}
	play(t, "", "python", []step{
		{code: "import mine; mine.half(1)", with: planted, want: "Traceback (most recent call last):\n" +
			"  File \"<cell 1>\", line 1, in <module>\n    import mine; mine.half(1)\n…"},
		{code: "x = (", want: "  File \"<cell 2>\", line 1\n    x = (\n…"},
		{code: ""},
		{code: "'销售'", want: "'销售'"},
		{code: "_ * 2;"},
		{code: "\uFEFFif True:\r\n    y = 2\r\ny\r\n", want: "2"},
		{code: "x: int = 1\n__name__, __annotations__, 'sys' in dir()", want: "('__main__', {'x': <class 'int'>}, False)"},
		{code: "import os, sys\nprint('a', end=''); sys.stdout.flush(); os.system('echo b'); print('c', end='')", want: "ab\nc"},
		{code: "input(), sys.argv[1:], os.environ['K']", with: brig.Request{Stdin: "é\nrest", Args: []string{"a"}, Env: map[string]string{"K": "v"}}, want: "('é', ['a'], 'v')"},
		{code: "sys.stdin.read(), sys.argv[1:], 'K' in os.environ", want: "('', [], False)"},
		{code: "os.system('cat; ls /proc/$$/fd');", with: brig.Request{Stdin: "in\n"}, want: "in\n0\n1\n2\n"},
		{code: "sys.exit()"},
		{code: "sys.exit(2)", want: "Traceback…"},
		{code: "import multiprocessing\ndef square(n): return n * n\nwith multiprocessing.Pool(2) as p: r = p.map(square, [2, 3])\nr", want: "[4, 9]"},
		{code: "child = os.fork()\nif child: os.waitpid(child, 0)"},
		{code: "import asyncio\ntask = asyncio.ensure_future(asyncio.sleep(0, 5)); await asyncio.sleep(0)"},
		{code: "await task", want: "5"},
		{code: "asyncio.run(asyncio.sleep(0, 6))", want: "6"},
		{code: "await asyncio.sleep(999)", with: briefly, want: "wall_limit"},
		{code: "os.system('sleep 999')", with: briefly, want: "wall_limit"},
		{code: "await asyncio.sleep(0, y)", want: "2"},
		{code: "class Card:\n    def _repr_html_(self): return '<p>'\n    def __repr__(self): return 'card'\ndisplay(1); Card()", want: "[text/plain]1[text/html]<p>card"},
		{code: "while True: display('x' * 9999)", with: brig.Request{Limits: brig.Limits{OutputBytes: 5000}}, want: "output_limit"},
		{code: "'x' * 10**7", with: brig.Request{Limits: brig.Limits{KeepBytes: 8}}, want: "'xxx…xxx'"},
		{code: "def deep(): deep()\ndeep()", want: "Traceback…"},
		{code: "with open('big', 'wb') as f: f.write(bytes(9 << 20))", want: "disk_limit"},
		{code: "os.remove('big'); sys.stdout.close(); y", want: "2"},
	})
}

func TestMatplotlib(t *testing.T) {
	if exec.Command("/usr/bin/python3", "-c", "import importlib.util as u, sys; sys.exit(not u.find_spec('matplotlib'))").Run() != nil {
		testenv.Missing(t, "matplotlib is missing: apt install python3-matplotlib fonts-noto-cjk")
	}
	play(t, "languages.python.command = '/usr/bin/python3'", "python", []step{
		{code: "import os, matplotlib.pyplot as plt\nos.environ['MPLBACKEND']", want: "'Agg'"},
		{code: "plt.title('销售额'); plt.savefig('chart.png');", want: "[image/png]"},
		{code: "plt.plot([1]); plt.show(); plt.plot([2]); plt.show()", want: "[image/png][image/png]"},
		{code: "plt.style.use('default'); figure, axes = plt.subplots(); axes.bar(['北京'], [1]); figure", want: "[image/png]<Figure…"},
		{code: "plt.plot([1]); 1 / 0", want: "[image/png]Traceback…"},
		{code: "1", want: "1"},
		{code: "import pandas; 'column_11' in repr(pandas.DataFrame({f'column_{i}': [i] for i in range(20)}))", want: "True"},
	})
}

func TestNode(t *testing.T) {
	testenv.Tool(t, "node", "apt install nodejs")
	files := brig.Request{Files: []brig.File{{Path: "m.mjs", Text: "export default 1; export const two = 2"}, {Path: "c.cjs", Text: "exports.three = 3"}}}
	play(t, "", "javascript", []step{
		{code: "function f() {\n  return [][0].x\n}"},
		{code: "let a = 1,\n  b\nawait null\nf()", want: "TypeError: Cannot read properties of undefined (reading 'x')\n" +
			"    at f (<cell 1>:2)\n      return [][0].x\n    at <cell 2>:4\n      f()\n"},
		{code: "\nlet = = 1", want: "SyntaxError: Unexpected token\n    at <cell 3>:2\n      let = = 1\n"},
		{code: "const a = 2; class b {}; var [c, {d = 4, ...e}] = [3, {z: 5}];\n[a, b, c, d, e]", want: "[ 2, [class b], 3, 4, { z: 5 } ]"},
		{code: "let a; for (var i = 0; i < 2; i++) { var j = i; let k = 1 }\nfor (var n of [7]); [a, i, j, n, typeof k]", want: "[ undefined, 2, 1, 7, 'undefined' ]"},
		{code: "function one() { return 1 }\nfunction outer() { return one() }\nhoisted(); function hoisted() {}"},
		{code: "const one = () => 2; outer() // a comment", want: "2"},
		{code: "import m, {two as t} from './m.mjs'\nimport * as os from 'node:os'\nexport const u = require('./c.cjs').three;\n[m, t, u, os.EOL, (await import('./m.mjs')).two]",
			with: files, want: "[ 1, 2, 3, '\\n', 2 ]"},
		{code: "import {absent} from './m.mjs'", want: "SyntaxError: the module './m.mjs' has no export named 'absent'\n…"},
		{code: "const crypto = require('crypto'), JSON = 1, Promise2 = 2; typeof crypto.createHash", want: "'function'"},
		{code: "async function main() { await new Promise(r => setTimeout(r, 20)); console.log('late'); return 1 }\nmain()", want: "late\n1"},
		{code: "let total = 0, ticks = 0; for await (const n of [1, 2]) total += n; for (let i = 0; i < 1e4; i++) total += await 1; total", want: "10003"},
		{code: "process.on('SIGINT', () => {}); await new Promise(r => setTimeout(r, 1)); for (;;) {}", with: briefly, want: "wall_limit"},
		{code: "for (;;) await null", with: briefly, want: "wall_limit"},
		{code: "for (;;) { await new Promise(r => setTimeout(r, 1)); ticks++ }", with: briefly, want: "wall_limit"},
		{code: "const before = ticks; await new Promise(r => setTimeout(r, 30)); ticks - before", want: "0"},
		{code: "require('child_process').execSync('sleep 999')", with: briefly, want: "wall_limit"},
		{code: "throw 'text'", want: "Uncaught 'text'\n"},
		{code: "Promise.reject(new Error('lost')); await new Promise(r => setTimeout(r, 999999))", want: "Error: lost\n…"},
		{code: "[require('fs').readFileSync(0, 'utf8'), process.argv[2], process.env.K]",
			with: brig.Request{Stdin: "in", Args: []string{"a"}, Env: map[string]string{"K": "v"}}, want: "[ 'in', 'a', 'v' ]"},
		{code: "let read = ''; for await (const chunk of process.stdin) read += chunk; [read, process.env.K]", with: brig.Request{Stdin: "again"}, want: "[ 'again', undefined ]"},
		{code: "display('<p>', 'text/html'); display(Buffer.from('x'), 'image/png'); ({a})", want: "[text/html]<p>[image/png]{ a: undefined }"},
		{code: "\uFEFF#!/usr/bin/env node\r\nconst s = `a\r\nb`\r\ns.length\r\n", want: "3"},
		{code: "console.log('x'.repeat(1e6)); 1", with: brig.Request{Limits: brig.Limits{KeepBytes: 4}}, want: "xxx\n1"},
	})
}

func TestTypeScript(t *testing.T) {
	testenv.Tool(t, "node", "apt install nodejs")
	play(t, "", "typescript", []step{
		{code: "import * as os from 'node:os'\ninterface P {\n  n: number\n}\nenum E { A = 2 }\nfunction f(p: P): never {\n  throw new Error(`${p.n}`)\n}"},
		{code: "type T = 1\n\nf({n: E.A})", want: "Error: 2\n    at f (<cell 1>:7)\n      throw new Error(`${p.n}`)\n    at <cell 2>:3\n      f({n: E.A})\n"},
		{code: "os.EOL as string", want: "'\\n'"},
		{code: "E.A", want: "2"},
		{code: "require.main === module && (import.meta.url as string)", want: "'file:///box/cell.js'"},
	})
}
