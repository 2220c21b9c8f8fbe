package conformance

import (
	"context"
	"sync"

	"github.com/brig-sandbox/brig"
)

var interpreterCases = []Case{
	{Name: "interpreters/named", Needs: Sessions, Run: namedInterpreters},
	{Name: "interpreters/reset", Needs: Sessions, Run: resetInterpreter},
	{Name: "interpreters/reset-in-a-cell", Needs: Sessions, Run: resetInACell},
}

func in(interpreter string, cell brig.Request) brig.Request {
	cell.Interpreter = interpreter
	return cell
}

// hasX gives 1 where the variable x is set, and else 0.
func (t *T) hasX() brig.Request {
	return t.Either("int('x' in dir())", "Number(typeof x === 'number')")
}

func namedInterpreters(t *T) {
	s := t.Open(brig.SessionRequest{})
	s.Want(t.Either("x = 1", "let x = 1"), brig.OK)
	s.Gives(in("other", t.hasX()), "0")
	s.Want(in("other", t.Either("x = 2", "let x = 2")), brig.OK)
	s.Gives(t.Either("x", "x"), "1")
	s.Gives(in("other", t.Either("x", "x")), "2")

	program := in("other", t.marked())
	program.Cold = true
	_, err := s.Run(t.Ctx(), program)
	t.WantRefusal(err, brig.ErrInvalidRequest)
	t.Refused(in("other", t.marked()), brig.ErrInvalidRequest) // outside a session
	if t.Has(Linux) {
		_, err = s.Run(t.Ctx(), in("other", JavaScript("0")))
		t.WantRefusal(err, brig.ErrInvalidRequest)
	}
}

func resetInterpreter(t *T) {
	s, ctx := t.Open(brig.SessionRequest{}), t.Ctx()
	s.write("d/here", "deep")
	s.Want(t.Either("x = 1", "let x = 1"), brig.OK)
	s.Want(in("other", t.Either("x = 2", "let x = 2")), brig.OK)

	t.Check(reset(ctx, s, brig.Interpreter{Name: "other", Cwd: "d", Env: map[string]string{"MODE": "x=y z"}}))
	s.Gives(in("other", t.hasX()), "0")
	t.Equal("where it starts", s.Want(in("other", t.Either(pythonHere, javascriptHere)), brig.OK).Stdout, "/box/d deep\n")
	s.Gives(in("other", t.Either("os.environ['MODE']", "process.env.MODE")), "'x=y z'")
	s.Gives(t.hasX(), "1")

	t.Check(reset(ctx, s, brig.Interpreter{Name: t.hasX().Language}))
	s.Gives(t.hasX(), "0")
	t.WantRefusal(reset(ctx, s, brig.Interpreter{}), brig.ErrInvalidRequest)
	t.Equal("the chain", s.kinds(), "write run run reset run run run run reset run close")
}

// onOutput is called whenever something is printed.
type onOutput func()

func (call onOutput) Write(p []byte) (int, error) { call(); return len(p), nil }

func resetInACell(t *T) {
	s, ctx := t.Open(brig.SessionRequest{}), t.Ctx()
	ended := make(chan error, 1)
	req := in("stuck", t.Either("x = 1; print('going')\nwhile True: pass", "let x = 1; console.log('going'); for (;;) {}"))
	req.Live.Stdout = onOutput(sync.OnceFunc(func() {
		go func() { ended <- reset(ctx, s, brig.Interpreter{Name: "stuck"}) }()
	}))
	s.Want(req, brig.Signaled)
	t.Check(<-ended)
	s.Gives(in("stuck", t.hasX()), "0")
}

func reset(ctx context.Context, s brig.Session, next brig.Interpreter) error {
	_, err := s.Reset(ctx, next)
	return err
}
