package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
)

var cellCases = []Case{
	{Name: "sessions/python", Needs: Sessions | Linux, Run: pythonCells},
	{Name: "sessions/javascript", Needs: Sessions, Run: javascriptCells},
	{Name: "sessions/typescript", Needs: Sessions, Run: typescriptCells},
	{Name: "sessions/shell", Needs: Sessions | Linux, Run: keptShell},
	{Name: "sessions/time-limits", Needs: Sessions, Run: cellTimeLimits},
	{Name: "sessions/cancel", Needs: Sessions, Run: cancelledCell},
	{Name: "sessions/memory", Needs: Sessions, Run: cellMemory},
	{Name: "sessions/order", Needs: Sessions | Linux, Run: streamedInOrder},
	{Name: "sessions/chart", Needs: Sessions | Linux, Extra: "pandas", Run: chart},
}

// A Session is a brig.Session whose failures end the case.
type Session struct {
	brig.Session
	t *T
}

// Open opens a session, with time to spare where it sets no limit. It is closed when the case ends.
func (t *T) Open(req brig.SessionRequest) *Session {
	t.Helper()
	if req.Limits.Wall == 0 {
		req.Limits.Wall, req.Limits.CPU = patience, patience
	}
	s, err := t.Runner.OpenSession(t.Ctx(), req)
	t.Check(err)
	t.Cleanup(func() { _, _ = s.Close(context.Background()) })
	t.Equal("the session's tier", s.Tier(), t.Target.Tier)
	return &Session{s, t}
}

// Do runs a request that must give a result, with a receipt that fits.
func (s *Session) Do(req brig.Request) *brig.Result {
	s.t.Helper()
	res, err := s.Run(s.t.Ctx(), req)
	s.t.Check(err)
	s.t.Equal("the result's tier", res.Tier, s.t.Target.Tier)
	_, err = s.t.Keys.VerifyResult(res)
	s.t.Check(err)
	return res
}

// Want runs a request that must end with the status.
func (s *Session) Want(req brig.Request, status brig.Status) *brig.Result {
	s.t.Helper()
	res := s.Do(req)
	if res.Status != status {
		s.t.Fatalf("%.200q: want %s, got %s\nerror: %+v", req.Code, status, Describe(res), res.Exception)
	}
	return res
}

// Gives runs a cell that must succeed with the value.
func (s *Session) Gives(req brig.Request, value string) *brig.Result {
	s.t.Helper()
	res := s.Want(req, brig.OK)
	s.t.Equal("the value of "+req.Code, res.Value, value)
	return res
}

// Raises runs a cell that must end with the exception.
func (s *Session) Raises(req brig.Request, name string) *brig.Exception {
	s.t.Helper()
	e := s.Want(req, brig.Failed).Exception
	if e == nil || e.Name != name {
		s.t.Fatalf("%q: want %s, got %+v", req.Code, name, e)
	}
	return e
}

// patient keeps a loaded machine from making an interpreter look deaf to its interrupt.
func (t *T) patient() *T { return t.With(`sessions.interrupt_grace = "2m"`) }

func pythonCells(t *T) {
	s := t.Open(brig.SessionRequest{})
	t.Equal("the first cell is fresh", s.Gives(Python("x = 40"), "").Fresh, true)
	res := s.Gives(Python("print('out'); x + 1 + 1"), "42")
	t.Equal("the second cell", []any{res.Fresh, res.Stdout}, []any{false, "out\n"})

	s.Gives(Python("def f(): [][0]"), "")
	e := s.Raises(Python("f()"), "IndexError")
	t.Equal("the message", e.Message, "list index out of range")
	t.Equal("the frames", strings.Count(e.Traceback, `  File "`), 2)
	t.Contains("the traceback", e.Traceback, "line 1, in f\n    def f(): [][0]\n")
	s.Gives(Python("open(1, 'w').write('a')"), "1")
	res = s.Gives(Python("with open('f', 'w') as f: print('b')\nopen('f').read()"), "''")
	t.Equal("after descriptor 1 was closed", res.Stdout, "b\n")
	s.Raises(Python("input()"), "EOFError")
	s.Gives(Python("import asyncio\nawait asyncio.sleep(0.01, x)"), "40")

	t.Equal("a command", s.Want(Bash("echo shared >note; pwd"), brig.OK).Stdout, "/box\n")
	s.Gives(Python("open('note').read()"), `'shared\n'`)
	t.Equal("the exit code", s.Want(Python("import os; os._exit(3)"), brig.Failed).ExitCode, 3)
	t.Equal("after the interpreter's end", s.Gives(Python("'x' in dir()"), "False").Fresh, true)
}

func javascriptCells(t *T) {
	s := t.Open(brig.SessionRequest{})
	s.Gives(JavaScript("let a = await Promise.resolve(1)"), "")
	s.Gives(JavaScript("let a = 2; a"), "2")
	s.Gives(JavaScript("const {a, b} = {a: 40, b: 2}\nfunction sum() { return a + b }"), "")
	t.Equal("stdout", s.Gives(JavaScript("console.log('out'); sum()"), "42").Stdout, "out\n")
	e := s.Raises(JavaScript("function f() { throw new RangeError('too far') }\nf()"), "RangeError")
	t.Equal("the message", e.Message, "too far")
	t.Contains("the traceback", e.Traceback, "<cell 5>")
	t.Equal("after an exception", s.Gives(JavaScript("a"), "40").Fresh, false)
	res := s.Gives(JavaScript("setInterval(() => {}, 500); require('fs').writeFile('a', 'x', () => console.log('saved'))"), "")
	t.Equal("a callback's output", res.Stdout, "saved\n")
	s.Raises(JavaScript("(async () => { await new Promise(r => setTimeout(r, 5)); null.x })(); 1"), "TypeError")
	s.Gives(JavaScript("require.main === module && import.meta.url"), "'file:///box/cell.js'")
}

func typescriptCells(t *T) {
	s := t.Open(brig.SessionRequest{})
	s.Gives(brig.Request{Language: "ts", Code: "interface P { n: number }\nconst p: P = await Promise.resolve({n: 6}); p.n"}, "6")
	if res := s.Do(brig.Request{Language: "ts", Code: "let x: = 1"}); res.Status != brig.CompileError && res.Exception == nil {
		t.Errorf("a cell that does not parse: %s", Describe(res))
	}
	s.Gives(JavaScript("p.n * 7"), "42")
}

func cellTimeLimits(t *T) {
	t = t.patient()
	s := t.Open(brig.SessionRequest{})
	s.Want(t.Either("x = 1", "let x = 1"), brig.OK)
	spin := t.Either("while True: pass", "for (;;) {}")
	spin.Limits.CPU = 200 * time.Millisecond
	s.Want(spin, brig.CPULimit)
	sleep := t.Either("import time; time.sleep(999)", "await new Promise(done => setTimeout(done, 999000))")
	sleep.Limits.Wall = 200 * time.Millisecond
	s.Want(sleep, brig.WallLimit)
	flood := t.Either("while True: print('x' * 999)", "for (;;) console.log('x'.repeat(999))")
	flood.Limits.OutputBytes = 10_000
	s.Want(flood, brig.OutputLimit)
	res := s.Gives(t.Either("x", "x"), "1")
	t.Equal("after the limits", []any{res.Fresh, res.Stdout}, []any{false, ""})
}

func cancelledCell(t *T) {
	t = t.patient()
	s := t.Open(brig.SessionRequest{})
	ctx, cancel := context.WithCancel(t.Ctx())
	defer cancel()
	req := t.Either("x = 1; print('going')\nwhile True: pass", "let x = 1; console.log('going'); for (;;) {}")
	req.Live.Stdout = onOutput(cancel)
	if _, err := s.Run(ctx, req); !errors.Is(err, context.Canceled) || brig.NothingRan(err) {
		t.Fatalf("want a cancelled call that may have run, got %#v", err)
	}
	s.Gives(t.Either("x", "x"), "1")
	t.Equal("the chain", s.kinds(), "unanswered run close")
}

func cellMemory(t *T) {
	if !t.enforces(brig.LimitMemory) {
		return
	}
	s := t.Open(brig.SessionRequest{Limits: brig.Limits{MemoryBytes: 96 * mib}})
	s.Want(t.Either("x = 1", "let x = 1"), brig.OK)
	s.Want(t.Either("def hog():\n  all = []\n  while True: all.append(b'x' * 2**22)\nhog()",
		"(() => { const all = []; for (;;) all.push(new Uint8Array(2 ** 22).fill(1)) })()"), brig.MemoryLimit)
	res := s.Want(t.hasX(), brig.OK)
	t.Equal("fresh says whether the variables are gone", res.Fresh, res.Value == "0")
}

// events notes what arrives on either stream.
type events struct {
	all    *[]string
	stream string
	seen   chan<- struct{}
}

func (e events) Write(p []byte) (int, error) {
	*e.all = append(*e.all, e.stream+" "+strings.TrimSpace(string(p)))
	e.seen <- struct{}{}
	return len(p), nil
}

// Each line waits until the last has been seen: two pipes keep no order between them.
func streamedInOrder(t *T) {
	s := t.Open(brig.SessionRequest{})
	var got []string
	seen := make(chan struct{}, 16)
	ctx := t.Ctx()
	go func() {
		for _, name := range []string{"1", "2"} {
			select {
			case <-seen:
				_ = s.WriteFile(ctx, name, strings.NewReader("")) // or the run meets its limit
			case <-ctx.Done():
			}
		}
	}()
	req := Bash("after() { until [ -e $1 ]; do sleep 0.02; done; }; echo 1; after 1; echo 2 >&2; after 2; echo 3")
	req.Live.Stdout, req.Live.Stderr = events{&got, "out", seen}, events{&got, "err", seen}
	s.Want(req, brig.OK)
	t.Equal("the events", got, []string{"out 1", "err 2", "out 3"})
}

// Matplotlib warns of each glyph that its fonts lack, and the control shows that it does.
func chart(t *T) {
	t = t.With(`languages.python.command = "/usr/bin/python3"`)
	s := t.Open(brig.SessionRequest{})
	var live []brig.Display
	req := Python("import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.title('销售额'); plt.show()")
	req.Live.Display = func(d brig.Display) { live = append(live, d) }
	res := s.Want(req, brig.OK)
	if len(res.Displays) != 1 || res.Displays[0].MIME != "image/png" || !slices.Equal(res.Displays[0].Bytes[:4], []byte("\x89PNG")) {
		t.Fatalf("want one PNG, got %d displays and %s", len(res.Displays), Describe(res))
	}
	t.Equal("the streamed displays", live, res.Displays)
	t.Equal("a missing glyph", strings.Contains(res.Stderr, "Glyph"), false)
	t.Contains("the control", s.Want(Python("plt.title('\\U00013000'); plt.show()"), brig.OK).Stderr, "Glyph")

	res = s.Want(Python("import pandas; pandas.DataFrame({'城市': ['<b>']})"), brig.OK)
	if len(res.Displays) != 1 || res.Displays[0].MIME != "text/html" {
		t.Fatalf("want a table, got %+v", res.Displays)
	}
	t.Contains("the table", res.Displays[0].Text, "<td>&lt;b&gt;</td>")
	t.Contains("the value", res.Value, "城市")
}

func keptShell(t *T) {
	shell := func(code string) brig.Request { return brig.Request{Language: "bash", Code: code, Shell: true} }
	s := t.Open(brig.SessionRequest{})
	t.Equal("the exit code", s.Want(shell("cd /tmp; x=1; f() { echo $PWD $x; }; exit 3"), brig.Failed).ExitCode, 3)
	req := shell("f; cat")
	req.Stdin = "input"
	res := s.Want(req, brig.OK)
	t.Equal("the next script", []any{res.Fresh, res.Stdout}, []any{false, "/tmp 1\ninput"})
	req = shell("sleep 600")
	req.Limits.Wall = 300 * time.Millisecond
	s.Want(req, brig.WallLimit)
	if t.Offered.Keeps == brig.KeptMemory {
		made, err := s.Snapshot(t.Ctx(), brig.SnapshotRequest{})
		t.Check(err)
		s = t.Open(brig.SessionRequest{Snapshot: made.ID})
		t.Check(t.Runner.RemoveSnapshot(t.Ctx(), made.ID, ""))
	}
	t.Equal("after an interrupt", s.Want(shell("f"), brig.OK).Stdout, "/tmp 1\n")
}
