package engine_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

func TestAnErrorDeniesARunOnlyBeforeTheStart(t *testing.T) {
	failure := errors.New("failure")
	for step, c := range map[string]struct {
		p          *scripted
		nothingRan bool
	}{
		"probe":         {&scripted{probeErr: failure}, true},
		"box":           {&scripted{boxErr: failure}, true},
		"write":         {&scripted{writeErr: failure}, true},
		"start":         {&scripted{startErr: failure}, false},
		"wait":          {&scripted{waitErr: failure}, false},
		"a late denial": {&scripted{waitErr: &brig.Error{Code: "internal", Detail: "failure", NothingRan: true}}, false},
	} {
		_, err := runScripted(t, c.p, brig.Request{Files: []brig.File{{Path: "f"}}})
		if err == nil || !strings.Contains(err.Error(), "failure") || brig.NothingRan(err) != c.nothingRan || c.p.open.Load() != 0 {
			t.Errorf("%s: got %#v, with %d boxes open", step, err, c.p.open.Load())
		}
	}
}

func TestTheStatusNamesTheCause(t *testing.T) {
	hit := func(limits ...brig.Limit) []brig.Limit { return limits }
	for _, c := range []struct {
		exit provider.Exit
		want brig.Status
		code int
	}{
		{provider.Exit{Usage: brig.Usage{CPU: time.Second}}, brig.OK, 0},
		{provider.Exit{Usage: brig.Usage{CPU: time.Second + 1}}, brig.CPULimit, 0},
		{provider.Exit{Code: 137}, brig.Failed, 137},
		{provider.Exit{Signal: 9}, brig.Signaled, 137},
		{provider.Exit{Signal: 9, Hit: hit("wall")}, brig.WallLimit, 137},
		{provider.Exit{Signal: 9, Hit: hit("wall", "memory")}, brig.MemoryLimit, 137},
		{provider.Exit{Hit: hit("disk", "memory", "processes")}, brig.OK, 0},
		{provider.Exit{Code: 1, Hit: hit("disk")}, brig.DiskLimit, 1},
		{provider.Exit{Code: 1, Hit: hit("processes")}, brig.Failed, 1},
	} {
		p := &scripted{program: func(context.Context, provider.Command) provider.Exit { return c.exit }}
		res, err := runScripted(t, p, brig.Request{Limits: brig.Limits{CPU: time.Second}})
		if err != nil || res.Status != c.want || res.ExitCode != c.code || len(res.LimitsHit) < len(c.exit.Hit) {
			t.Errorf("%+v gave %+v and %v", c, res, err)
		}
	}
}

// writing is a provider whose program writes text to stdout, in pieces of the sizes that piece gives.
func writing(text []byte, piece func() int) *scripted {
	return &scripted{program: func(_ context.Context, cmd provider.Command) provider.Exit {
		for rest := text; len(rest) > 0; {
			n := min(len(rest), piece())
			_, _ = cmd.Stdout.Write(rest[:n])
			rest = rest[n:]
		}
		return provider.Exit{}
	}}
}

func TestKeptOutputIsBothEndsAndStaysText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var text string
		for range random.IntN(60) {
			text += string([]rune("aé销😀")[random.IntN(4)])
		}
		keep := 1 + random.IntN(100)
		var live strings.Builder
		res, err := runScripted(t, writing([]byte(text), func() int { return 1 + random.IntN(40) }),
			brig.Request{Limits: brig.Limits{KeepBytes: int64(keep)}, Live: brig.Live{Stdout: &live}})
		if err != nil {
			t.Fatal(err)
		}
		kept, ends := res.Stdout, false
		for i := max(0, min(keep/2, len(kept))-3); i <= min(keep/2, len(kept)); i++ {
			ends = ends || strings.HasPrefix(text, kept[:i]) && strings.HasSuffix(text, kept[i:])
		}
		if !ends || res.StdoutBytes != nil || len(kept) > keep || len(text) <= keep && kept != text || len(kept) < min(len(text), keep-6) ||
			int(res.DroppedBytes) != len(text)-len(kept) || live.String() != text {
			t.Fatalf("keeping %d of %q gave %q with %d dropped", keep, text, kept, res.DroppedBytes)
		}
	}
}

func TestMemoryStaysFlatUnderAFloodOfOutput(t *testing.T) {
	p := writing(bytes.Repeat([]byte("x"), 100e6), func() int { return 64 << 10 })
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	res, err := runScripted(t, p, brig.Request{})
	runtime.ReadMemStats(&after)
	if err != nil || res.DroppedBytes != 100e6-1<<20 {
		t.Fatalf("got %v, or the wrong count", err)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 25e6 {
		t.Errorf("passing 100 MB on allocated %d bytes", allocated)
	}
}

// untilKilled is a provider whose program prints, calls started, and then waits for its end.
func untilKilled(started func()) *scripted {
	return &scripted{program: func(alive context.Context, cmd provider.Command) provider.Exit {
		_, _ = io.WriteString(cmd.Stdout, "running")
		started()
		<-alive.Done()
		return provider.Exit{Signal: 9}
	}}
}

func TestOutputThatCannotBeDeliveredEndsTheRun(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	_, err := runScripted(t, untilKilled(func() {}), brig.Request{Live: brig.Live{Stdout: writer}})
	if !errors.Is(err, io.ErrClosedPipe) || brig.NothingRan(err) {
		t.Errorf("got %#v", err)
	}
}

func TestCloseKillsWhatIsRunningAndWaitsForIt(t *testing.T) {
	started, ended := make(chan struct{}), make(chan error)
	p := untilKilled(func() { close(started) })
	e := scriptedEngine(t, engine.Config{}, p)
	go func() {
		_, err := e.Run(t.Context(), brig.Request{Argv: []string{"program"}})
		ended <- err
	}()
	<-started
	if err := e.Close(); err != nil || p.open.Load() != 0 {
		t.Errorf("Close gave %v, with %d boxes open", err, p.open.Load())
	}
	if err := <-ended; !errors.Is(err, brig.ErrDisabled) || brig.NothingRan(err) {
		t.Errorf("the run gave %#v", err)
	}
}
