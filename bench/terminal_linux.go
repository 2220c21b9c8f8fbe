package main

import (
	"errors"
	"io"

	"github.com/brig-sandbox/brig"
)

func keyEcho(b *bench) error {
	_, daemon := b.daemon(`providers = ["native"]`)
	session, err := daemon.OpenSession(b.ctx, brig.SessionRequest{})
	b.check(err)
	p, err := session.Start(b.ctx, brig.Request{Argv: []string{"sh", "-c", "stty raw -echo; printf .; exec cat"}, Terminal: &brig.Terminal{}})
	b.check(err)
	handle := session.Attach(b.ctx, p.ID)
	shown, screen := io.Pipe()
	go func() {
		_, err := handle.Wait(screen, nil)
		screen.CloseWithError(err)
	}()
	b.cleanup(func() { shown.Close() })
	key := make([]byte, 1)
	_, err = shown.Read(key)
	b.check(err)
	echo := contender{name: "a key, read and printed by cat", run: func() error {
		_, err := handle.Write(key)
		_, readErr := shown.Read(key)
		return errors.Join(err, readErr)
	}}
	t := b.compare("through the daemon", b.cellIn(session, "python"), echo)
	b.atMost("a key's echo, over a warm cell", t.row(echo.name).Ratio, 1.5)
	return nil
}
