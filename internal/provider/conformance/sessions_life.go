package conformance

import (
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
)

func init() {
	Register(
		Case{Name: "sessions/files", Needs: Sessions, Run: sessionFiles},
		Case{Name: "sessions/background", Needs: Sessions | Linux, Run: backgroundCommands},
		Case{Name: "sessions/scope", Needs: Sessions, Run: sessionScope},
		Case{Name: "sessions/expiry", Needs: Sessions, Run: sessionExpiry},
		Case{Name: "sessions/compiled", Needs: Sessions | Linux, Extra: "c", Run: compiledInSession},
	)
}

// kinds closes the session, verifies its whole chain, and lists what that records.
func (s *Session) kinds() string {
	s.t.Helper()
	closing, err := s.Close(s.t.Ctx())
	s.t.Check(err)
	chain, err := s.Receipts(s.t.Ctx())
	s.t.Check(err)
	records, err := s.t.Keys.VerifyChain(chain)
	s.t.Check(err)
	s.t.Equal("the closing receipt", *closing, chain[len(chain)-1])
	var kinds []string
	for _, r := range records {
		kinds = append(kinds, string(r.Kind))
	}
	return strings.Join(kinds, " ")
}

func (t *T) wantError(what string, err error, kind *brig.Error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: want %s, got %#v", what, kind.Code, err)
	}
}

func sessionFiles(t *T) {
	s, ctx := t.Open(brig.SessionRequest{Limits: brig.Limits{DiskBytes: 4 * mib}}), t.Ctx()
	noise := func(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }
	sum := func(r io.Reader) []byte {
		h := sha256.New()
		_, err := io.Copy(h, r)
		t.Check(err)
		return h.Sum(nil)
	}
	const name = "数据/a b.bin"
	t.Check(s.WriteFile(ctx, name, noise(mib)))
	want := "write remove remove close"
	if means := t.Offered.Enforced[brig.LimitDisk]; means != brig.NotEnforced && means != brig.BySampling {
		t.wantError("too large a file", s.WriteFile(ctx, name, noise(8*mib)), brig.ErrTooLarge)
		want = "write " + want
	}
	r, err := s.ReadFile(ctx, name)
	t.Check(err)
	t.Equal("the content", sum(r), sum(noise(mib)))
	t.Check(r.Close())
	entries, err := s.List(ctx, "数据")
	t.Check(err)
	if len(entries) != 1 || entries[0].Name != "a b.bin" || entries[0].Size != mib || entries[0].Type != brig.RegularFile {
		t.Errorf("the listing: %+v", entries)
	}

	_, err = s.ReadFile(ctx, "数据")
	t.wantError("reading a directory", err, brig.ErrInvalidRequest)
	_, err = s.List(ctx, name)
	t.wantError("listing a file", err, brig.ErrInvalidRequest)
	t.wantError("a path that leaves /box", s.WriteFile(ctx, "../tmp/x", noise(1)), brig.ErrInvalidRequest)
	t.Check(s.Remove(ctx, "数据"))
	t.wantError("removing twice", s.Remove(ctx, "数据"), brig.ErrNotFound)
	_, err = s.ReadFile(ctx, name)
	t.wantError("reading what was removed", err, brig.ErrNotFound)
	t.Equal("the chain", s.kinds(), want)
}

func backgroundCommands(t *T) {
	s, ctx := t.Open(brig.SessionRequest{}), t.Ctx()
	p, err := s.Start(ctx, Bash("trap 'echo bye >&2; exit 7' TERM; echo up; while :; do sleep 0.05 & wait; done"))
	t.Check(err)
	var stdout, stderr string
	read := func() {
		p, err = s.ReadProcess(ctx, p.ID)
		t.Check(err)
		stdout, stderr = stdout+p.Stdout, stderr+p.Stderr
	}
	t.Eventually("the command is up", func() bool { read(); return stdout != "" })
	s.Want(brig.Request{Argv: []string{"true"}}, brig.OK)
	list, err := s.Processes(ctx)
	t.Check(err)
	if len(list) != 1 || list[0].ID != p.ID || !list[0].Running {
		t.Errorf("the list: %+v", list)
	}
	t.Check(s.Signal(ctx, p.ID, 15))
	t.Eventually("the command ends", func() bool { read(); return !p.Running })
	t.Equal("its end", []any{stdout, p.ExitCode}, []any{"up\n", 7})
	t.Contains("its stderr", stderr, "bye\n")
	t.wantError("another process", s.Signal(ctx, p.ID+1, 15), brig.ErrNotFound)
	t.Equal("the chain", s.kinds(), "start run signal close")
}

func sessionScope(t *T) {
	mine := brig.SessionRequest{Owner: "ann", Key: "scope"}
	s, ctx := t.Open(mine), t.Ctx()
	t.Equal("the same key", t.Open(mine).ID(), s.ID())
	t.Check(s.WriteFile(ctx, "secret", strings.NewReader("ann's")))
	_, err := t.Open(brig.SessionRequest{Owner: "bob", Key: "scope"}).ReadFile(ctx, "secret")
	t.wantError("another owner's session of the same key", err, brig.ErrNotFound)
	for _, owner := range []string{"bob", ""} {
		_, err := t.Runner.Session(ctx, s.ID(), owner)
		t.WantRefusal(err, brig.ErrNotFound)
	}
	found, err := t.Runner.Session(ctx, s.ID(), "ann")
	t.Check(err)
	entries, err := found.List(ctx, ".")
	t.Check(err)
	t.Equal("the owner's files", len(entries), 1)

	req := JavaScript("0")
	req.Limits.MemoryBytes = 1024 * mib
	_, err = s.Run(ctx, req)
	t.WantRefusal(err, brig.ErrInvalidRequest)
	if t.Target.Tier < brig.TierVM {
		req.Limits, req.MinimumIsolation = brig.Limits{}, t.Target.Tier+1
		_, err = s.Run(ctx, req)
		t.WantRefusal(err, brig.ErrInsufficientIsolation)
	}
	t.Equal("the chain", s.kinds(), "write close")
	_, err = s.Run(ctx, JavaScript("0"))
	t.WantRefusal(err, brig.ErrNotFound)
}

// Reading receipts does not count as use, so this is what a client that was killed leaves behind.
func sessionExpiry(t *T) {
	for reason, req := range map[string]brig.SessionRequest{
		"idle": {Idle: 100 * time.Millisecond}, "lifetime": {Lifetime: 100 * time.Millisecond},
	} {
		s := t.Open(req)
		var chain []brig.Receipt
		t.Eventually("the session expires", func() bool {
			var err error
			chain, err = s.Receipts(t.Ctx())
			t.Check(err)
			return len(chain) > 0
		})
		records, err := t.Keys.VerifyChain(chain)
		t.Check(err)
		t.Equal("the reason", records[0].Reason, reason)
		_, err = s.Run(t.Ctx(), JavaScript("0"))
		t.WantRefusal(err, brig.ErrNotFound)
	}
}

func compiledInSession(t *T) {
	s := t.Open(brig.SessionRequest{})
	t.Check(s.WriteFile(t.Ctx(), "main", strings.NewReader("42")))
	code := "#include <stdio.h>\nint main(void) { int n; fscanf(fopen(\"main\", \"r\"), \"%d\", &n); printf(\"%d\", n); }"
	t.Equal("what it read", s.Want(brig.Request{Language: "c", Code: code}, brig.OK).Stdout, "42")
	s.Want(brig.Request{Language: "c", Code: "int main("}, brig.CompileError)
	t.Equal("what is left", s.Want(brig.Request{Argv: []string{"ls", "-A"}}, brig.OK).Stdout, "main\n")
}
