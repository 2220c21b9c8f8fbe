package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

// daemon starts "brig serve" with a configuration until the scenario ends, and returns it with a client.
func (b *bench) daemon(config string, args ...string) (*daemontest.Daemon, *client.Client) {
	d, err := daemontest.Launch(b.binary("brig"), daemontest.Options{Config: config, Args: args})
	b.check(err)
	b.cleanup(func() { _ = d.Stop() })
	c, err := d.Client()
	b.check(err)
	b.cleanup(func() { c.Close() })
	return d, c
}

func cellOverHTTP(b *bench) error {
	const config = `providers = ["native"]`
	d, c := b.daemon(config)
	cell := func(name string, runner brig.Runner) (contender, string) {
		session, err := runner.OpenSession(b.ctx, brig.SessionRequest{})
		b.check(err)
		return contender{name: name, run: func() error {
			res, err := session.Run(b.ctx, brig.Request{Language: "python", Code: "1 + 1"})
			if err == nil && res.Value != "2" {
				err = fmt.Errorf("the cell gave %s and %q", res.Status, res.Value)
			}
			return err
		}}, session.ID()
	}
	library, _ := cell("in the library", b.runner(config))
	verified, id := cell("over HTTP, verified by the Go client", c)
	signed := contender{name: "over HTTP", run: func() error {
		req, _ := http.NewRequestWithContext(b.ctx, "POST", d.URL+"/v1/sessions/"+id+"/runs", strings.NewReader(`{"language":"python","code":"1 + 1"}`))
		req.Header.Set("Authorization", "Bearer "+d.Token)
		reply, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if err == nil && (!bytes.Contains(body, []byte(`"value":"2"`)) || !bytes.Contains(body, []byte(`"sig":`))) {
			err = fmt.Errorf("the reply is %.300s", body)
		}
		return err
	}}
	t := b.compare("the cell 1 + 1", b.process("bare fork and exec", b.emptyC()), library, signed, verified)
	b.atMost("a warm cell over HTTP, in bare runs", t.row(signed.name).Ratio, 1.5)
	return nil
}

func fileOverHTTP(b *bench) error {
	const size = 500_000_000
	d, c := b.daemon(`providers = ["native"]`)
	session, err := c.OpenSession(b.ctx, brig.SessionRequest{Limits: brig.Limits{DiskBytes: 3 * size, MemoryBytes: 3 * size}})
	b.check(err)
	var up, down []float64
	pass := func(size int64) {
		block := make([]byte, 1<<20+1)
		_, _ = rand.NewChaCha8([32]byte{}).Read(block)
		content := func() io.Reader { return io.LimitReader(&repeated{block: block}, size) }
		start := time.Now()
		b.check(session.WriteFile(b.ctx, "file", content()))
		up, start = append(up, float64(size)/1e6/time.Since(start).Seconds()), time.Now()
		file, err := session.ReadFile(b.ctx, "file")
		b.check(err)
		defer file.Close()
		got, want := sha256.New(), sha256.New()
		_, err = io.Copy(got, file)
		b.check(err)
		down = append(down, float64(size)/1e6/time.Since(start).Seconds())
		if _, _ = io.Copy(want, content()); !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
			b.check(errors.New("the file came back changed"))
		}
		b.check(session.Remove(b.ctx, "file"))
	}
	pass(size / 100)
	before := b.peakMegabytes(d)
	for range b.n {
		pass(size)
	}
	speed := b.table("a 500 MB file", "MB/s")
	speed.add("upload", up[1:]...)
	speed.add("download", down[1:]...)
	after := b.peakMegabytes(d)
	memory := b.table("the daemon's peak resident memory", "MB")
	memory.add("after 5 MB", before)
	memory.add("after 500 MB", after)
	b.atMost("growth of the daemon's peak, in MB", after-before, 16)
	return nil
}

// repeated reads a block over and over.
type repeated struct {
	block []byte
	at    int
}

func (r *repeated) Read(p []byte) (int, error) {
	n := copy(p, r.block[r.at:])
	r.at = (r.at + n) % len(r.block)
	return n, nil
}

func (b *bench) peakMegabytes(d *daemontest.Daemon) float64 {
	peak, err := d.PeakBytes()
	b.check(err)
	return float64(peak) / 1e6
}
