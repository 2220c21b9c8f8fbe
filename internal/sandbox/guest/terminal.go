package guest

import (
	"context"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// typed ends a terminal's input with Ctrl-D, and with a second one where the first only passes on an unfinished line.
type typed struct {
	from       io.Reader
	unfinished bool
	ends       int
}

func (t *typed) Read(p []byte) (int, error) {
	if t.from != nil {
		n, err := t.from.Read(p)
		if n > 0 {
			t.unfinished = p[n-1] != '\n' && p[n-1] != '\r'
		}
		if err != io.EOF { // an error that only wraps io.EOF is a cut stream
			return n, err
		}
		if t.from = nil; n > 0 {
			return n, nil
		}
	}
	if t.ends++; t.ends > 2 || t.ends == 2 && !t.unfinished {
		return 0, io.EOF
	}
	return copy(p, "\x04"), nil
}

func (p *process) Resize(size brig.Terminal) error {
	_, err := p.box.ask(context.Background(), wire.Request{Op: wire.Resize, ID: p.id, Terminal: &size}, p.box.options.Patience)
	return err
}
