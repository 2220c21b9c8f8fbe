package daemontest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
)

// CheckBulk moves large content in each way that a request can, and checks that it arrives and that no
// member's memory grows with it. The runner is a client of the first member.
func CheckBulk(t *testing.T, runner brig.Runner, members ...*Daemon) {
	const most = 64 << 20
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	shell := func(script string) brig.Request { return brig.Request{Argv: []string{"sh", "-c", script}} }
	_, err := runner.Run(t.Context(), shell("true"))
	ok(err)
	before := make([]int64, len(members))
	for i, d := range members {
		before[i], err = d.PeakBytes()
		ok(err)
	}
	flat := func(what string) {
		t.Helper()
		for i, d := range members {
			after, err := d.PeakBytes()
			if ok(err); after-before[i] > most {
				t.Errorf("%s raised the peak of member %d by %d MiB", what, i, (after-before[i])>>20)
			}
			before[i] = after
		}
	}

	for _, c := range []struct {
		what, accept string
		body         io.Reader
		atLeast      int64
		holds        string
	}{
		{"collecting 250 MiB", "", strings.NewReader(`{"argv": ["truncate", "-s", "250M", "a"], "collect": ["a"]}`), 250 << 20 / 3 * 4, `AAAAAA=="}]}`},
		{"a change of 80 MiB", "", strings.NewReader(`{"argv": ["truncate", "-s", "80M", "a"], "changes": true}`), 80 << 20 / 3 * 4, `AAAAAA="}}]`},
		{"16 MiB of NULs", "text/event-stream", strings.NewReader(`{"argv": ["head", "-c", "16M", "/dev/zero"], "limits": {"keep_bytes": 16777216}}`), 2 * 6 * 16 << 20, `\u0000"`},
		{"100 MiB of stdin", "", strings.NewReader(`{"argv": ["wc", "-c"], "stdin": "` + strings.Repeat("x", 100<<20) + `"}`), 0, `"104857600\n"`},
	} {
		req, err := http.NewRequestWithContext(t.Context(), "POST", members[0].URL+"/v1/runs", c.body)
		ok(err)
		req.Header.Set("Authorization", "Bearer "+members[0].Token)
		req.Header.Set("Accept", c.accept)
		reply, err := http.DefaultClient.Do(req)
		ok(err)
		_, _ = io.CopyN(io.Discard, reply.Body, c.atLeast) // a reply that is too short has no end to show
		end, err := io.ReadAll(reply.Body)
		if reply.Body.Close(); err != nil || !bytes.Contains(end, []byte(c.holds)) {
			t.Errorf("%s: got %s, ending in %q: %v", c.what, reply.Status, end[max(0, len(end)-300):], err)
		}
		flat(c.what)
	}

	tree := func(size int64) io.Reader {
		var header bytes.Buffer
		ok(tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "a", Size: size, Mode: 0o644}))
		return io.MultiReader(&header, io.LimitReader(rand.NewChaCha8([32]byte{}), size), bytes.NewReader(make([]byte, 1024)))
	}
	_, err = runner.Upload(t.Context(), "", tree(80<<20))
	ok(err)
	flat("an upload of 80 MiB")

	// The client checks each of these against its receipt.
	data := bytes.Repeat([]byte("门\xff\xfe\x00\"\n"), 150_000)
	session, err := runner.OpenSession(t.Context(), brig.SessionRequest{})
	ok(err)
	cell := brig.Request{Language: "python", Code: `import sys
sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.stderr.write("门" * 99999); open("b", "wb").write(open("a", "rb").read())`}
	program := cell
	program.Cold = true
	for name, c := range map[string]struct {
		run func(context.Context, brig.Request) (*brig.Result, error)
		req brig.Request
	}{"a run": {runner.Run, program}, "a cell": {session.Run, cell}} {
		c.req.StdinBytes, c.req.Files, c.req.Collect, c.req.Limits.KeepBytes = data, []brig.File{{Path: "a", Bytes: data}}, []string{"b"}, 1<<20
		res, err := c.run(t.Context(), c.req)
		ok(err)
		if out := res.RawStdout(); len(res.Files) != 1 || !bytes.Equal(res.Files[0].Bytes, data) || res.Stderr != strings.Repeat("门", 99999) ||
			!bytes.HasPrefix(out, data[:500_000]) || !bytes.HasSuffix(out, data[len(data)-500_000:]) || int64(len(out))+res.DroppedBytes != int64(len(data)) {
			t.Errorf("%s gave %s, %d bytes of stdout, %d files and %.200q", name, res.Status, len(out), len(res.Files), res.Stderr)
		}
	}

	changed, err := runner.Run(t.Context(), brig.Request{Argv: []string{"sh", "-c", "cat >a"}, StdinBytes: data, Changes: true})
	if ok(err); len(changed.Changes) != 1 || !bytes.Equal(changed.Changes[0].File.Bytes, data) {
		t.Errorf("a run gave %s and %d changes", changed.Status, len(changed.Changes))
	}

	res, err := session.Run(t.Context(), brig.Request{Language: "python", Code: "len(sys.stdin.buffer.read())", Stdin: strings.Repeat("x", 24<<20+1)})
	if ok(err); res.Value != "25165825" {
		t.Errorf("a cell gave %s and %q", res.Status, res.Value)
	}
	flat("24 MiB of stdin for a cell")

	// A background command reads its input after the call that brought it has ended.
	late := shell("until [ -e go ]; do sleep 0.01; done; sha256sum >sum.new; mv sum.new sum")
	late.StdinBytes = bytes.Repeat(data, 5)
	_, err = session.Start(t.Context(), late)
	ok(err)
	res, err = session.Run(t.Context(), shell("touch go; until [ -e sum ]; do sleep 0.01; done; cat sum"))
	if ok(err); res.Stdout != fmt.Sprintf("%x  -\n", sha256.Sum256(late.StdinBytes)) {
		t.Errorf("a background command read something else: %q", res.Stdout)
	}
}
