package dialogue

import (
	"time"

	"github.com/brig-sandbox/brig/internal/base/budget"
)

// A Peer is what a program is talking to, where that is an interactor or a simulator. Any field may be nil.
type Peer struct {
	// Started is given the means to end the program, whose run then still has a result.
	Started func(kill func())
	// Metered is given the program's meter, before Started is called.
	Metered func(Meter)
	// CompileCPU, if set, lowers the compiler's limit.
	CompileCPU time.Duration
	// CompileArgs follow the compiler's own arguments.
	CompileArgs []string
	// MergeStderr makes the stdout of a cold program its stderr too.
	MergeStderr bool
	// Source, if set, is the name that the code is saved under, and Linked names the request's files that are
	// compiled with it.
	Source string
	Linked []string
	// Wrapper is put before the program's command.
	Wrapper []string
	// Library is Python of brig's own, which the program imports.
	Library *Library
	// Shortcut is given a way around Stdin's Read, where a provider has one. It spares each answer a switch of
	// goroutines. To keep the order, take it only while a Read is waiting.
	Shortcut func(TryWrite)
	// Side and Pair are set where the peer is another program.
	Side *Side
	Pair *budget.Pair
}

// TryWrite writes as much of p to a program's stdin as it can without waiting, and returns how much.
type TryWrite func(p []byte) int

// A Meter reads what a running program has had of the machine.
type Meter struct {
	CPU func() (time.Duration, error)
	// Waited, where a provider can tell, is how long it has been ready to run without a core. Calls must not overlap.
	Waited func() (_ time.Duration, ok bool)
}

// A Library is modules that a warm interpreter loads ahead, in this order. A cold one finds them in its work
// directory. A template runs them with privileges, so they must hold nothing of a request. Each Library is
// made once, since its address tells templates apart.
type Library struct{ Modules []Module }

// A Module has the name of a file.
type Module struct{ Name, Source string }
