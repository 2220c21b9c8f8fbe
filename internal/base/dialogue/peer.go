package dialogue

import (
	"github.com/brig-sandbox/brig/internal/base/budget"
)

// A Peer is what a program is talking to, where that is an interactor or a simulator. Any field may be nil.
type Peer struct {
	// Started is given the means to end the program, whose run then still has a result.
	Started func(kill func())
	// Shortcut is given a way around Stdin's Read, where a provider has one. It spares each answer a switch of
	// goroutines. To keep the order, take it only while a Read is waiting.
	Shortcut func(TryWrite)
	// Side and Pair are set where the peer is another program.
	Side *Side
	Pair *budget.Pair
}

// TryWrite writes as much of p to a program's stdin as it can without waiting, and returns how much.
type TryWrite func(p []byte) int
