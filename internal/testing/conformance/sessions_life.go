package conformance

import (
	"errors"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/receipt"
)

var sessionCases = []Case{
	{Name: "sessions/background", Needs: Sessions | Linux, Run: backgroundCommands},
	{Name: "sessions/scope", Needs: Sessions, Run: sessionScope},
	{Name: "sessions/expiry", Needs: Sessions, Run: sessionExpiry},
	{Name: "sessions/lifetime", Needs: Sessions, Run: sessionLifetime},
	{Name: "sessions/compiled", Needs: Sessions | Linux, Extra: "c", Run: compiledInSession},
}

// records closes the session, and verifies its whole chain.
func (s *Session) records() []*receipt.Record {
	s.t.Helper()
	closing, err := s.Close(s.t.Ctx())
	s.t.Check(err)
	chain, err := s.Receipts(s.t.Ctx())
	s.t.Check(err)
	records, err := s.t.Keys.VerifyChain(chain)
	s.t.Check(err)
	s.t.Equal("the closing receipt", *closing, chain[len(chain)-1])
	return records
}

// kinds lists what records returns.
func (s *Session) kinds() string {
	s.t.Helper()
	var kinds []string
	for _, r := range s.records() {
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

func sessionLifetime(t *T) {
	s, ctx := t.Open(brig.SessionRequest{Lifetime: 10 * time.Minute, Limits: brig.Limits{DiskBytes: 4 * mib}}), t.Ctx()
	info := func() *brig.SessionInfo {
		info, err := s.Info(ctx)
		t.Check(err)
		return info
	}
	first := info()
	t.Equal("the description", []any{first.ID, first.Tier, first.State, first.Limits.DiskBytes, first.Deadline.Sub(first.Opened).Round(time.Second)},
		[]any{s.ID(), t.Target.Tier, brig.Running, int64(4 * mib), 10 * time.Minute})

	t.Check(s.SetLifetime(ctx, 20*time.Minute))
	longer := info()
	if life := longer.Deadline.Sub(first.Opened); life < 20*time.Minute-time.Second || life > 20*time.Minute+patience {
		t.Errorf("after it was given 20 minutes, the session lives for %s", life)
	}
	t.WantRefusal(s.SetLifetime(ctx, 10_000*time.Hour), brig.ErrInvalidRequest)
	t.WantRefusal(s.SetLifetime(ctx, -time.Second), brig.ErrInvalidRequest)
	t.Equal("the deadline after those refusals", info().Deadline, longer.Deadline)

	t.Check(s.SetLifetime(ctx, 100*time.Millisecond))
	t.Eventually("the session ends", func() bool { return info().State == brig.Ended })
	t.WantRefusal(s.SetLifetime(ctx, time.Minute), brig.ErrNotFound)
	t.Equal("the reason", s.records()[0].Reason, "lifetime")
}

func compiledInSession(t *T) {
	s := t.Open(brig.SessionRequest{})
	t.Check(s.WriteFile(t.Ctx(), "main", strings.NewReader("42")))
	code := "#include <stdio.h>\nint main(void) { int n; fscanf(fopen(\"main\", \"r\"), \"%d\", &n); printf(\"%d\", n); }"
	t.Equal("what it read", s.Want(brig.Request{Language: "c", Code: code}, brig.OK).Stdout, "42")
	s.Want(brig.Request{Language: "c", Code: "int main("}, brig.CompileError)
	t.Equal("what is left", s.Want(brig.Request{Argv: []string{"ls", "-A"}}, brig.OK).Stdout, "main\n")
}
