package rootcheck

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func onGVisor(t *testing.T) bool { return strings.HasSuffix(t.Name(), "gvisor") }

func TestForksHaveTheVariablesAndDrawOtherNumbers(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		runner := localRunner(t, config)
		s := open(t, runner, brig.SessionRequest{Writable: true})
		s.gives("import random; x = 42; log = open('/log', 'w', buffering=1); log.write('a\\n')", "2")
		started, err := s.Start(t.Context(), brig.Request{Argv: []string{"cat"}, Interactive: true})
		testenv.Check(t, err)
		made, drawn := s.snapshot(), map[string]bool{}
		for range 2 {
			fork := open(t, runner, brig.SessionRequest{Snapshot: made.ID})
			if fresh := fork.gives("'x' in dir()", map[bool]string{true: "True", false: "False"}[onGVisor(t)]).Fresh; fresh == onGVisor(t) {
				t.Errorf("fresh is %t", fresh)
			}
			if drawn[fork.run(conformance.Python("import random; random.random()")).Value] = true; !onGVisor(t) {
				continue
			}
			fork.gives("log.write('b\\n'); open('/log').read()", `'a\nb\n'`)
			var echoed strings.Builder
			cat := fork.Attach(t.Context(), started.ID)
			_, err := fmt.Fprint(cat, "still here")
			testenv.Check(t, errors.Join(err, cat.Close()))
			if _, err := cat.Wait(&echoed, nil); err != nil || echoed.String() != "still here" {
				t.Errorf("the background command said %q (%v)", echoed.String(), err)
			}
		}
		if s.gives("open('/log').read()", `'a\n'`); len(drawn) != 2 {
			t.Errorf("the forks drew %v", drawn)
		}

		// With other limits the memory cannot come back.
		smaller := open(t, runner, brig.SessionRequest{Snapshot: made.ID, Limits: brig.Limits{MemoryBytes: 300 << 20}})
		info, err := smaller.Info(t.Context())
		if res := smaller.gives("open('/log').read()", `'a\n'`); err != nil || info.Restored != brig.KeptFiles || !res.Fresh || strings.Contains(res.Hint, "variables") != onGVisor(t) {
			t.Errorf("restored %+v (%v), with the hint %q", info, err, res.Hint)
		}
	})
}

func TestAFilesSnapshotOpensOnAnotherProvider(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		other := strings.NewReplacer("native", "gvisor", "gvisor", "native").Replace(config)
		for _, writable := range []bool{false, true} {
			s := open(t, localRunner(t, config), brig.SessionRequest{Writable: writable})
			s.prints("", "echo a >a; chmod 750 a; ln -s a b", "")
			open(t, localRunner(t, other), brig.SessionRequest{Snapshot: s.snapshot().ID}).prints("", "cat b; stat -c '%u %a' a; echo >>a", "a\n1000 750\n")
		}
	})
}

func TestAnIdleSessionWithPersistPausesAndOutlastsItsRunner(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		first, req := conformance.Local(t, config), brig.SessionRequest{Key: t.Name(), Persist: true, Idle: 50 * time.Millisecond}
		s, brief := open(t, first, req), open(t, first, brig.SessionRequest{})
		s.gives("x = open('note', 'w').write('kept')", "")
		testenv.Eventually(t, "the pause", func() bool { info, err := s.Info(t.Context()); return err == nil && info.State == brig.Paused })
		var callers sync.WaitGroup
		for i := range 4 { // which resume it once
			callers.Go(func() { s.prints("", fmt.Sprint("touch ", i), "") })
		}
		callers.Wait()
		testenv.Check(t, first.Close())

		second := localRunner(t, config)
		if _, err := second.Session(t.Context(), brief.ID(), ""); !errors.Is(err, brig.ErrNotFound) {
			t.Errorf("a session without persist: %v", err)
		}
		again := open(t, second, req)
		again.prints("", "ls; cat note", "0\n1\n2\n3\nnote\nkept")
		if res := again.run(conformance.Python("x")); again.ID() != s.ID() || (res.Value == "4") != onGVisor(t) || res.Fresh == onGVisor(t) {
			t.Errorf("session %s became %s, and gave %s", s.ID(), again.ID(), conformance.Describe(res))
		}
		testenv.Check(t, again.Pause(t.Context()))
		_, err := again.Close(t.Context())
		testenv.Check(t, err)
		chain, err := again.Receipts(t.Context())
		testenv.Check(t, err)
		_, err = keysOf(t, second).VerifyChain(chain)
		testenv.Check(t, err)
		if open(t, second, brig.SessionRequest{Key: req.Key}).ID() == s.ID() {
			t.Error("a closed session came back")
		}
	})
}

func TestASnapshotThatFailsLeavesTheSessionWhole(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		dir := t.TempDir()
		runner := localRunner(t, config+fmt.Sprintf("[snapshots]\nquota = '1MiB'\ndir = %q\n", dir))
		s := open(t, runner, brig.SessionRequest{})
		s.gives("import os; x = open('small', 'w').write('s')", "")
		earlier := s.snapshot() // whose memory does not fit
		s.gives("open('large', 'wb').write(os.urandom(2 << 20))", "2097152")
		if _, err := s.Snapshot(t.Context(), brig.SnapshotRequest{}); !errors.Is(err, brig.ErrTooLarge) || !errors.Is(s.Pause(t.Context()), brig.ErrTooLarge) {
			t.Errorf("past the quota: %v", err)
		}
		s.gives("x, os.path.getsize('large')", "(1, 2097152)")
		open(t, runner, brig.SessionRequest{Snapshot: earlier.ID}).prints("", "ls", "small\n")

		testenv.Check(t, filepath.WalkDir(dir, func(name string, e os.DirEntry, err error) error {
			if err == nil && e.Type().IsRegular() && strings.Contains(e.Name(), "layer") {
				err = os.Truncate(name, 10)
			}
			return err
		}))
		if _, err := runner.OpenSession(t.Context(), brig.SessionRequest{Snapshot: earlier.ID}); err == nil || !strings.Contains(err.Error(), earlier.ID) {
			t.Errorf("a damaged snapshot: %v", err)
		}
	})
}

// The code's links must lead the host nowhere, when it saves a layer or builds a root on one.
func TestASnapshotOfAHostileTreeHoldsNothingOfTheHosts(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		canary := filepath.Join(t.TempDir(), "canary")
		write(t, canary, "canary", 0o644)
		runner := localRunner(t, config)
		s := open(t, runner, brig.SessionRequest{Writable: true})
		s.prints("root", fmt.Sprintf(`ln -s %s file; ln -s %s dir; mkfifo fifo; truncate -s 1T sparse; touch .wh.kept kept; mkdir -p $(printf 'd/%%.0s' $(seq 500))
			rm -rf /var/tmp /home /etc/hosts; ln -s %[2]s /home; ln -s %[1]s /etc/hosts; ! mknod forged c 0 0 2>/dev/null`, canary, filepath.Dir(canary)), "")
		made := s.snapshot()
		if !onGVisor(t) && made.Bytes > 4<<20 {
			t.Errorf("the snapshot takes %d bytes", made.Bytes)
		}
		res, err := runner.Run(t.Context(), brig.Request{
			Snapshot: made.ID, User: "root", Limits: patient, Language: "bash",
			Code: "cat file dir/canary /home/canary /etc/hosts 2>/dev/null; echo x >/etc/hosts; ls .wh.kept kept; stat -c %s sparse; find d | wc -l",
		})
		if testenv.Check(t, err); res.Stdout != ".wh.kept\nkept\n1099511627776\n500\n" {
			t.Errorf("the fork gave %s", conformance.Describe(res))
		}
		wantFile(t, canary, "canary")
	})
}

func TestAForkHasTheFilesExtendedAttributes(t *testing.T) {
	runner := localRunner(t, `providers = ["native"]`)
	for _, writable := range []bool{false, true} {
		s := open(t, runner, brig.SessionRequest{Writable: writable})
		s.prints("", `mkdir d; touch d/f /tmp/g; python3 -c 'import os; [os.setxattr(p, "user.k", p.encode()) for p in ("d", "d/f", "/tmp/g")]'`, "")
		res, err := runner.Run(t.Context(), brig.Request{
			Snapshot: s.snapshot().ID, Limits: patient, Language: "python", Code: `import os; print(*(os.getxattr(p, "user.k").decode() for p in ("d", "d/f", "/tmp/g")))`,
		})
		if testenv.Check(t, err); res.Stdout != "d d/f /tmp/g\n" {
			t.Errorf("writable: %t gave %s", writable, conformance.Describe(res))
		}
	}
}
