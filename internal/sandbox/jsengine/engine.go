package jsengine

import (
	"context"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// The roles besides language.RoleJavaScript and language.RoleTypeScript.
const (
	// roleCells is a kept interpreter, which speaks the protocol of package cell.
	roleCells = "brig-cells"
	// RoleRewrite passes a cell from stdin to stdout through rewriteCell: ROLE LANGUAGE [script]
	RoleRewrite = "brig-rewrite"
)

// An Engine runs the built-in roles.
type Engine struct {
	NewVM NewVM
	// Rewrite, if set, stands in for running RoleRewrite in this process.
	Rewrite func(ctx context.Context, language, code string) (script string, err error)
}

// NeedsVM tells the roles that run code from those that only translate it.
func NeedsVM(role string) bool { return role == language.RoleJavaScript || role == roleCells }

// Run is a hostcall.Engine.
func (e Engine) Run(ctx context.Context, p *hostcall.Program) hostcall.Exit {
	var err error
	switch role, args := p.Argv[0], p.Argv[1:]; {
	case p.Builtin && NeedsVM(role):
		if len(args) > 0 && !path.IsAbs(args[0]) { // the script
			p.Argv = slices.Concat([]string{role, path.Join(p.Dir, args[0])}, args[1:])
		}
		return e.interpret(ctx, p)
	case p.Builtin && role == language.RoleTypeScript && len(args) == 1:
		err = compileTypeScript(p, args[0])
	case p.Builtin && role == RoleRewrite && len(args) > 0:
		err = rewriteStream(p.Host, args[0], len(args) > 1)
	default:
		fmt.Fprintf(p.Host.Stream(hostcall.Stderr), "brig: %q is not a command of the built-in engine\n", role)
		return hostcall.Exit{Code: 127}
	}
	if err != nil {
		fmt.Fprintln(p.Host.Stream(hostcall.Stderr), err)
		return hostcall.Exit{Code: 1}
	}
	return hostcall.Exit{}
}

// An interpreter joins a VM to a program. It is the VM's Hooks.
type interpreter struct {
	Engine
	ctx      context.Context
	program  *hostcall.Program
	vm       VM
	dispatch Value // js/core.js's entry point
	started  time.Time
	grants   *grants

	// finished receives what the goroutines of asynchronous operations produce.
	finished    chan completion
	interrupted bool
	// exit is set just before a panic unwinds the VM.
	exit *hostcall.Exit
}

type completion struct {
	id    float64
	value any
	err   error
}

func (e Engine) interpret(ctx context.Context, p *hostcall.Program) (exit hostcall.Exit) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in := &interpreter{Engine: e, ctx: ctx, program: p, started: time.Now(), finished: make(chan completion), grants: newGrants(p.Host)}
	defer func() {
		crash := recover()
		if in.vm != nil {
			in.vm.Close()
		}
		if in.exit == nil {
			panic(crash)
		}
		exit = *in.exit
	}()
	vm, err := e.NewVM(ctx, in, p.MemoryBytes, p.Holds)
	if err != nil {
		panic(err)
	}
	in.vm = vm
	core, _ := builtinSource("core")
	in.dispatch = vm.Call(vm.Eval(core, "brig:core", 0), vm.Native())
	in.send("start")
	for {
		in.turn()
	}
}

// stop ends the program from any depth.
func (in *interpreter) stop(exit hostcall.Exit) {
	in.exit = &exit
	panic("the program has ended")
}

// turn runs what is ready, and waits for the next event.
func (in *interpreter) turn() {
	for n := 1; n != 0; {
		if n = in.vm.RunJob(); n < 0 {
			in.uncaught()
		}
	}
	if in.interrupted {
		in.interrupted = false
		in.send("interrupt")
		return
	}
	delay, ok := in.send("idle").(float64)
	if !ok {
		return // it made more work
	}
	var due <-chan time.Time
	if !math.IsInf(delay, 1) {
		timer := time.NewTimer(time.Duration(delay * float64(time.Millisecond)))
		defer timer.Stop()
		due = timer.C
	}
	select {
	case <-due:
		in.send("timer")
	case c := <-in.finished:
		if c.err != nil {
			in.send("failed", c.id, c.err.Error())
		} else {
			in.send("finished", c.id, c.value)
		}
	case <-in.program.Interrupts:
		in.interrupted = true
	case <-in.ctx.Done():
		in.stop(hostcall.Exit{Signal: hostcall.SigKill})
	}
}

// call passes an event to js/core.js. Its arguments are Values, which stay the caller's, or things to import.
func (in *interpreter) call(args ...any) (result any, ok bool) {
	values := make([]Value, len(args))
	for i, arg := range args {
		if values[i], ok = arg.(Value); !ok {
			values[i] = in.vm.Import(arg)
		}
	}
	returned := in.vm.Call(in.dispatch, values...)
	for i, arg := range args {
		if _, borrowed := arg.(Value); !borrowed {
			in.vm.Free(values[i])
		}
	}
	if ok = !in.vm.IsException(returned); ok {
		result = in.vm.Export(returned)
	}
	in.vm.Free(returned)
	return result, ok
}

func (in *interpreter) send(args ...any) any {
	result, ok := in.call(args...)
	if !ok {
		in.uncaught()
	}
	return result
}

func (in *interpreter) uncaught() {
	thrown := in.vm.Catch()
	if !in.interrupted {
		if _, ok := in.call("uncaught", thrown); !ok && !in.interrupted {
			_, _ = io.WriteString(in.program.Host.Stream(hostcall.Stderr), "Uncaught exception, and another while it was being reported\n")
			in.stop(hostcall.Exit{Code: 7})
		}
	}
	in.vm.Free(thrown)
}

// Interrupted stays true until the event loop has control again, so that no handler can carry on.
func (in *interpreter) Interrupted() bool {
	select {
	case <-in.program.Interrupts:
		in.interrupted = true
	default:
	}
	return in.interrupted
}

func (in *interpreter) Rejected(promise, reason Value, handled bool) {
	event := "rejected"
	if handled {
		event = "handled"
	}
	if !in.interrupted {
		if _, ok := in.call(event, promise, reason); !ok {
			in.vm.Free(in.vm.Catch())
		}
	}
}

func (in *interpreter) Module(step string, args ...string) (string, bool) {
	all := []any{step}
	for _, arg := range args {
		all = append(all, arg)
	}
	result, ok := in.call(all...)
	text, _ := result.(string)
	return text, ok
}

func (in *interpreter) OutOfMemory() {
	in.stop(hostcall.Exit{Signal: hostcall.SigKill, OutOfMemory: true})
}
