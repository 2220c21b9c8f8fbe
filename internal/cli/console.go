package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
)

// plainModes undoes what a program that was cut off may have left on: the second screen, reports of the mouse and
// the focus, bracketed paste, the keypad's modes, a hidden cursor and colours.
const plainModes = "\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b>\x1b[?25h\x1b[0m"

// consoleSize is that of the user's terminal, or zero where there is none.
func consoleSize() brig.Terminal {
	for _, f := range []*os.File{os.Stdout, os.Stdin, os.Stderr} {
		if cols, rows, err := term.GetSize(int(f.Fd())); err == nil {
			return brig.Terminal{Cols: cols, Rows: rows}
		}
	}
	return brig.Terminal{}
}

// untilHangUp also ends ctx for the signals that would otherwise end brig with the terminal left raw.
func untilHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGQUIT)
}

// lendConsole leaves the screen to a program until restore is called or ctx ends. With keys, each is passed on as it is typed.
func lendConsole(ctx context.Context, keys bool) (restore func(), err error) {
	var before *term.State
	if keys && terminal.Is(os.Stdin) && inForeground(os.Stdin) {
		if before, err = term.MakeRaw(int(os.Stdin.Fd())); err != nil {
			return nil, fmt.Errorf("putting the terminal in raw mode: %w", err)
		}
	}
	cook := sync.OnceFunc(func() {
		if before != nil {
			_ = term.Restore(int(os.Stdin.Fd()), before) // it fails only where the terminal has gone
		}
	})
	context.AfterFunc(ctx, cook) // at once, since a second signal ends brig where it stands
	return sync.OnceFunc(func() {
		if cook(); terminal.Is(os.Stdout) {
			fmt.Print(plainModes)
		}
	}), nil
}

// escapeKey is Ctrl-]. With d after it, it detaches, and typed twice it is sent once.
const escapeKey = 0x1d

// A keyFilter takes the keys that detach out of what is typed.
type keyFilter struct{ escaped bool }

func (f *keyFilter) pass(typed []byte) (keys []byte, detach bool) {
	for _, key := range typed {
		switch escaped := f.escaped; {
		case escaped && key == 'd':
			return keys, true
		case escaped && key != escapeKey:
			keys, f.escaped = append(keys, escapeKey, key), false
		case !escaped && key == escapeKey:
			f.escaped = true
		default:
			keys, f.escaped = append(keys, key), false
		}
	}
	return keys, false
}
