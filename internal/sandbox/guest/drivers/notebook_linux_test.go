package drivers_test

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const systemPython = "languages.python.command = '/usr/bin/python3'"

var asBundles = brig.Request{Env: map[string]string{"BRIG_DISPLAY": "bundles"}}

func TestPythonStreamsOutlastTheCells(t *testing.T) {
	rewrap := "sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('x')"
	reopen := "sys.stdout = os.fdopen(sys.stdout.fileno(), 'w'); print('y')"
	play(t, "", "python", []step{
		{code: "import io, os, sys\nopen(1, 'w').write('a');", want: "a"},
		{code: "with open('f', 'w') as f: print('b'); os.system('echo c')\nopen('f').read()", want: "b\nc\n''"},
		{code: "os.close(1); kept = open('g', 'w'); print('d'); kept.fileno()", want: "d\n1"},
		{code: "print('e'); kept.write('mine'); kept.close(); open('g').read()", want: "e\n'mine'"},
		{code: "os.close(2); print('f', file=sys.stderr)", want: "f\n"},
		{code: "os.system('echo g >&2');", want: "g\n"},
		{code: "open(0).read(); kept = open('g'); kept.fileno()", want: "0"},
		{code: "input(), kept.read(), kept.close()", with: brig.Request{Stdin: "in"}, want: "('in', 'mine', None)"},
		{code: "exit()"},
		{code: "sys.stdin.read()", want: "''"},
		{code: rewrap, want: "x\n"},
		{code: rewrap, want: "x\n"},
		{code: "sys.stdout = io.TextIOWrapper(sys.stdout.detach()); print('x')", want: "x\n"},
		{code: reopen, want: "y\n"},
		{code: reopen, want: "y\n"},
		{code: "with open('h', 'w') as sys.stdout: print('filed')"},
		{code: "print(open('h').read(), end=''); del sys.stdout", want: "filed\n"},
		{code: "sys.stdout = held = io.StringIO()"},
		{code: "print('z'); sys.stdout = sys.__stdout__; held.getvalue()", want: `'z\n'`},
	})
}

func TestWhatNativeCodeBuffersIsDelivered(t *testing.T) {
	testenv.Tool(t, "g++", "apt install g++")
	source := brig.Request{Files: []brig.File{{Path: "say.cc", Text: `#include <iostream>
extern "C" void say() { std::ios::sync_with_stdio(false); std::cout << "C++\n"; }`}}}
	play(t, "", "python", []step{
		{code: "import ctypes; c = ctypes.CDLL(None); c.puts(b'1'); print(2); c.printf(b'3');", want: "1\n2\n3"},
		{code: "c.fdopen.restype = ctypes.c_void_p; c.fputs(b'own', ctypes.c_void_p(c.fdopen(1, b'w')));", want: "own"},
		{code: "!g++ -shared -fPIC say.cc -o say.so\nctypes.CDLL('./say.so').say();", with: source, want: "C++\n"},
	})
}

// These give the same results with IPython and without it.
var notebookCells = []step{
	{code: "from IPython.display import display, HTML, Image, JSON, Markdown, clear_output\n" +
		"display(HTML('<b>'), Markdown('*a*'), JSON({'a': 1}), 7); clear_output(); Image(b'\\x89PNG\\r\\n\\x1a\\n');",
		want: `[text/html]<b>[text/markdown]*a*[application/json]{"a": 1}[text/plain]7`},
	{code: "display({'text/plain': 'p', 'text/html': '<p>'}, raw=True); Image(b'\\x89PNG\\r\\n\\x1a\\n')",
		want: "[text/html]<p>[image/png]<IPython.core.display.Image object>"},
	{code: "class Bundle:\n  def _repr_mimebundle_(self, **_): return {'a/b+json': [1]}, {}\n" +
		"class Self:\n  def _ipython_display_(self): display(2)\ndisplay(Bundle(), Self())", want: "[a/b+json][1][text/plain]2"},
	{code: "from __future__ import annotations"},
	{code: "def f(x: Missing): pass\nf.__annotations__", want: "{'x': 'Missing'}"},
	{code: "  n = 2\n  n + 1", want: "3"},
	{code: ">>> for i in [n]:\n...     print(i)", want: "2\n"},
	{code: "for i in [1]:\n    !echo {i + 1} $n\ntext = '''\n!kept\n'''\n(5\n% n), text", want: "2 2\n(1, '\\n!kept\\n')"},
	{code: "lines = !echo a; echo b\nlist(lines)", want: "['a', 'b']"},
	{code: "%%writefile m.py\nv = 7", want: "Writing m.py\n"},
	{code: "%env K=v\nimport m; m.v", want: "env: K=v\n7"},
	{code: "%%bash\necho $K", want: "v\n"},
	{code: "%%time\nw = 5", want: "CPU times: …"},
	{code: "w", want: "5"},
	{code: "_", want: "5"},
	{code: "%time w += 1", want: "CPU times: …"},
	{code: "%matplotlib inline\nw", want: "6"},
	{code: "%cd /tmp\n!pwd\n%cd /box", want: "/tmp\n/tmp\n/box\n"},
	{code: "try:\n    %nothing 1\nexcept Exception as e: print(e)", want: "%nothing is not available here. Write instead: plain Python, or !command\nThese work: …"},
	{code: "# first\n%%bash\necho a b", want: "SyntaxError: %%bash on line 2 must be a cell's first line: start a cell with it\n"},
	{code: "!true\nreturn", want: "  File \"<cell …"},
}

func TestCellsAreANotebooks(t *testing.T) {
	play(t, "", "python", append([]step{
		{code: "import asyncio\nasync def later(): await asyncio.sleep(0); return 4\ntask = asyncio.create_task(later())"},
		{code: "await task", want: "4"},
		{code: "class Bad:\n  def _repr_html_(self): raise KeyError\n  def __repr__(self): return 'bad'\nBad()", want: "Traceback…"},
		{code: "repr(_)", want: "'bad'"},
		{code: "{'a': float('nan')}", with: asBundles,
			want: `[application/vnd.brig.bundle+json]{"main": true, "data": {"text/plain": "{'a': nan}", "application/json": {"a": null}}}`},
	}, notebookCells...))
}

func TestTasksGoOnBetweenCells(t *testing.T) {
	// Only the wait for a request turns the loop, and each cell gives it at least one turn.
	play(t, "", "python", []step{
		{code: "import asyncio\nloop, ran = asyncio.get_running_loop(), []"},
		{code: "loop.call_soon(ran.append, 1); ran", want: "[]"},
		{code: "ran", want: "[1]"},
	})
}

func TestRealLibraries(t *testing.T) {
	venv := cmp.Or(os.Getenv("BRIG_TEST_CELLS"), "/var/cache/brig-test/cells")
	if _, err := os.Stat(venv + "/ready"); err != nil {
		testenv.Missing(t, "plotly, Altair, numba and IPython are missing: bash .ci/setup/cells.sh")
	}
	t.Parallel()
	config := fmt.Sprintf("languages.python.command = '%s/bin/python'", venv)
	charts := []step{
		{code: "import plotly.graph_objects as go; figure = go.Figure(go.Bar(y=[1])); figure.show()", want: `[application/vnd.plotly.v1+json]{"data": […`},
		{code: "figure", want: "[application/vnd.plotly.v1+json]…"},
		{code: "import altair; chart = altair.Chart('d.json').mark_bar(); chart", want: "[text/html]…"},
		{code: "chart.show()", want: "[text/html]…"},
	}
	cached := []step{
		{code: "import numba\n@numba.njit(cache=True)\ndef twice(n): return 2 * n\ntwice(2), len(twice.stats.cache_hits)", want: "(4, 0)"},
		{code: "import numba\n@numba.njit(cache=True)\ndef twice(n): return 2 * n\ntwice(2), len(twice.stats.cache_hits)", want: "(4, 1)"},
	}
	t.Run("without IPython", func(t *testing.T) {
		play(t, config, "python", slices.Concat(charts, cached, notebookCells, []step{
			{code: "try:\n    %timeit 1\nexcept Exception as e: print(e)", want: "%timeit is not available here. Write instead: import timeit…"},
		}))
	})
	t.Run("with IPython", func(t *testing.T) {
		found := step{code: fmt.Sprintf("import sys; sys.path.append('%s/ipython'); In = 'mine'", venv)}
		play(t, config, "python", slices.Concat([]step{found}, notebookCells, charts, []step{
			{code: "get_ipython().display_formatter.formatters['text/html'].for_type(int, hex); 255, In", want: "(255, 'mine')"},
			{code: "255", want: "[text/html]0xff255"},
			{code: "%timeit -q -n1 -r1 1"},
		}))
	})
}

func TestWhatPipInstallsCanBeImported(t *testing.T) {
	if _, err := os.Stat("/usr/lib/python3/dist-packages/pip"); err != nil {
		testenv.Missing(t, "pip is missing: apt install python3-pip")
	}
	play(t, systemPython, "python", []step{
		{code: "import absent", want: "Traceback…"},
		{code: `import zipfile
with zipfile.ZipFile("absent-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("absent.py", "n = 1")
    wheel.writestr("absent.pth", "/box/src")
    wheel.writestr("absent-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: absent\nVersion: 1")
    wheel.writestr("absent-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
    wheel.writestr("absent-1.dist-info/RECORD", "")
!mkdir src; echo n = 2 >src/edited.py
!PIP_BREAK_SYSTEM_PACKAGES=1 /usr/bin/python3 -m pip install -qq --user --no-index absent-1-py3-none-any.whl
import absent, edited
absent.n, edited.n`, want: "(1, 2)"},
	})
}

func TestNodeCellsWaitForTheirWork(t *testing.T) {
	testenv.Tool(t, "node", "apt install nodejs")
	play(t, "", "javascript", []step{
		{code: `const fs = require("fs"), cp = require("child_process"), http = require("http"), net = require("net");
fs.writeFile("a", "x", () => console.log("saved"))`, want: "saved\n"},
		{code: `async function f() { await fs.promises.readFile("a"); throw new Error("late") }; f(); 1`, want: "Error: late\n…"},
		{code: `Promise.reject(new Error("at once")); 1`, want: "Error: at once\n…"},
		{code: `let ticks = 0; void setInterval(() => setTimeout(() => ticks++, 50), 5)`},
		{code: `void setTimeout(() => require("zlib").gzip("a", () => require("crypto").pbkdf2("a", "b", 9, 8, "sha1", () => console.log("all"))), 60)`, want: "all\n"},
		{code: `while (ticks === 0) await new Promise(r => setTimeout(r, 5))`},
		{code: `void new Promise(r => { const i = setInterval(() => r(clearInterval(i)), 1) }).then(() => setTimeout(console.log, 80, "mine")); void setTimeout(() => {}, 20)`, want: "mine\n"},
		{code: `http.createServer((_, reply) => setTimeout(() => reply.end("hi"), 30)).listen(8001, "127.0.0.1"); fs.watch(".", () => {}); void new MessageChannel().port1.on("message", () => {})`},
		{code: `void http.get("http://127.0.0.1:8001", (reply) => reply.on("data", (data) => console.log("got " + data)))`, want: "got hi\n"},
		{code: `void fetch("http://127.0.0.1:8001").then((reply) => reply.text()).then(console.log)`, want: "hi\n"},
		{code: `void fetch("http://127.0.0.1:8001").then((reply) => reply.text()).then((text) => setTimeout(console.log, 9, text))`, want: "hi\n"},
		{code: `void cp.exec("sleep 0.4; echo child", (_, out) => process.stdout.write(out))`, want: "child\n"},
		{code: `void cp.spawn(process.execPath, ["-e", "net.createServer((s) => s.pipe(s)).listen(8002, '127.0.0.1')"])`},
		{code: `const echo = net.connect(8002, "127.0.0.1").on("data", (data) => console.log("echo " + data)); void echo.write("a")`, want: "echo a\n"},
		{code: `void echo.write("b")`, want: "echo b\n"},
		{code: `const cat = cp.spawn("cat"); void cat.stdin.write("kept\n"); await require("events").once(cat.stdout, "data"); cat.exitCode`, want: "null"},
		{code: `(function poll() { setTimeout(poll, 5) })(); (function spin() { setImmediate(spin) })()`, with: briefly, want: "wall_limit"},
		{code: `void setTimeout(console.log, 150, "next")`, want: "next\n"},
		{code: `fs.closeSync(1); fs.openSync("b", "w"); console.log("seen"); void process.stdout.end("end\n")`, want: "seen\nend\n"},
		{code: `console.log(require.main === module, import.meta.url, import.meta.filename === process.argv[1], __dirname)`, want: "true file:///box/cell.js true /box\n"},
		{code: `1 + 1`, with: asBundles, want: `[application/vnd.brig.bundle+json]{"main":true,"data":{"text/plain":"2"}}`},
	})
}
