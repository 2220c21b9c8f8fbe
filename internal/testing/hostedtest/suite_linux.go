package hostedtest

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

// A Service is a local one that a provider is configured for.
type Service struct {
	// Rootless is set where nothing in a sandbox can become root.
	Rootless bool
	// Table is the provider's table of the configuration, without its header.
	Provider, Table string
	// Key is the account's secret.
	Key    string
	Faults Faults
	// Open makes the service report a network policy that allows traffic.
	Open atomic.Bool
	// Live counts its sandboxes.
	Live func() int
	// EndAll does to its sandboxes what their deadlines would.
	EndAll func()
	// Guest is where its sandboxes have the agent. Only the first check uploads one.
	Guest string
}

// Agent returns a copy of brig-guest that any user can reach, alone in its directory.
func Agent(t *testing.T) string {
	walltest.UseAgent(t)
	name := walltest.Shared("agent/brig-guest")
	program, err := os.ReadFile(os.Getenv("BRIG_GUEST"))
	testenv.Check(t, errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, program, 0o755)))
	return name
}

func (s *Service) config(budget string) string {
	return fmt.Sprintf("providers = [%q]\n[%[1]s]\ndaily_budget = %q\nguest = %q\n%s", s.Provider, budget, s.Guest, s.Table)
}

const (
	ample = "1000h"
	// parallel is more than the cores, because the cases mostly wait out the faults.
	parallel = 6
)

// Main is testenv.Main, with room for that many cases at once.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", strconv.Itoa(parallel))
	testenv.Main(m)
}

func shell(script string) brig.Request { return brig.Request{Argv: []string{"sh", "-c", script}} }

// Run runs the checks. After each, the service must have no sandbox left.
func Run(t *testing.T, s *Service) {
	for _, check := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"claims only the process tier", s.claimsLittle},
		{"refuses an open network", s.refusesOpenNetwork},
		{"reaps after lost replies", s.reapsLostReplies},
		{"reaps after a crash", s.reapsAfterCrash},
		{"outlives a sandbox", s.outlivesSandbox},
		{"stops at the budget", s.stopsAtBudget},
		{"runs nothing twice", s.runsOnce},
		{"conformance under faults", s.conforms},
	} {
		t.Run(check.name, func(t *testing.T) {
			t.Setenv("BRIG_HOME", t.TempDir())
			s.Faults.Set(nil)
			t.Cleanup(func() {
				if n := s.Live(); n != 0 {
					t.Errorf("%d sandboxes are left", n)
				}
			})
			check.run(t)
		})
	}
}

func (s *Service) claimsLittle(t *testing.T) {
	runner := walltest.Runner(t, strings.Replace(s.config(ample), s.Guest, "", 1))
	res := walltest.Prints(t, runner, shell("echo ok; env; cat /proc/*/environ /proc/*/cmdline 2>&1; true"), "ok\n")
	if res.Tier != brig.TierProcess || res.Usage.Source != brig.FromGuest || strings.Contains(res.Stdout, s.Key) {
		t.Errorf("want the lowest tier, the guest's word and no key, got %s", conformance.Describe(res))
	}
	info, err := runner.Info(t.Context())
	testenv.Check(t, err)
	if user := info.Providers[0].Evidence["user"]; !strings.Contains(user, "may become root") || res.Enforced[brig.LimitProcesses] != brig.NotEnforced {
		t.Errorf("want no claim that rests on the code's user, got %q and %v", user, res.Enforced)
	}
	walltest.Refuses(t, runner, brig.TierVM, `the strongest provider here is "process"`)
}

func (s *Service) refusesOpenNetwork(t *testing.T) {
	runner := walltest.Runner(t, s.config(ample))
	walltest.Prints(t, runner, shell("echo ok"), "ok\n")
	s.Open.Store(true)
	defer s.Open.Store(false)
	if _, err := runner.Run(t.Context(), shell("echo ok")); !brig.NothingRan(err) || !strings.Contains(err.Error(), "not deny-all") {
		t.Errorf("want a refusal, got %v", err)
	}
}

// reapsLostReplies loses two replies in three to the calls that make a sandbox or start its agent.
func (s *Service) reapsLostReplies(t *testing.T) {
	calls := map[string]int{}
	s.Faults.Set(func(r *http.Request) Fault {
		last := r.URL.Path[strings.LastIndexByte(r.URL.Path, '/'):]
		if r.Method == http.MethodPost && (last == "/sandboxes" || last == "/Start" || last == "/processes") {
			if calls[last]++; calls[last]%3 != 0 {
				return LostReply
			}
		}
		return None
	})
	walltest.Prints(t, walltest.Runner(t, s.config(ample)), shell("echo ok"), "ok\n")
	testenv.Eventually(t, "the spares are gone, before the runner is closed", func() bool { return s.Live() == 0 })
	if n := s.Faults.Counts()[LostReply]; n < 4 {
		t.Errorf("only %d replies were lost", n)
	}
}

func (s *Service) reapsAfterCrash(t *testing.T) {
	living, err := walltest.Runner(t, s.config(ample)).OpenSession(t.Context(), brig.SessionRequest{})
	testenv.Check(t, err)
	testenv.Check(t, living.WriteFile(t.Context(), "kept", strings.NewReader("kept")))

	cmd := exec.CommandContext(t.Context(), testenv.Binary(t, "brig"), "--config", conformance.ConfigFile(t, s.config(ample)),
		"run", "--wall", "10m", "--", "sh", "-c", "echo up; sleep 999")
	out, err := cmd.StdoutPipe()
	testenv.Check(t, errors.Join(err, cmd.Start()))
	_, err = bufio.NewReader(out).ReadString('\n')
	testenv.Check(t, err)
	testenv.Eventually(t, "only the session and the run are there", func() bool { return s.Live() == 2 })
	testenv.Check(t, cmd.Process.Kill())
	_ = cmd.Wait()

	walltest.Prints(t, walltest.Runner(t, s.config(ample)), shell("echo ok"), "ok\n")
	testenv.Eventually(t, "only the session is there", func() bool { return s.Live() == 1 })
	if res, err := living.Run(t.Context(), shell("cat kept")); err != nil || res.Stdout != "kept" {
		t.Errorf("the living brig's session gave %+v, %v", res, err)
	}
}

func (s *Service) outlivesSandbox(t *testing.T) {
	session, err := walltest.Runner(t, s.config(ample)).OpenSession(t.Context(), brig.SessionRequest{})
	testenv.Check(t, err)
	req := shell("touch ran; echo up; sleep 999")
	req.Limits.Wall, req.Live.Stdout = 10*time.Minute, trigger(s.EndAll)
	if res, err := session.Run(t.Context(), req); err == nil || brig.NothingRan(err) {
		t.Errorf("want an error that does not invite a retry, got %+v, %v", res, err)
	}
	if res, err := session.Run(t.Context(), shell("ls")); err != nil || res.Stdout != "" || !res.Fresh {
		t.Errorf("want an empty sandbox, got %+v, %v", res, err)
	}
}

type trigger func()

func (do trigger) Write(p []byte) (int, error) { do(); return len(p), nil }

func (s *Service) stopsAtBudget(t *testing.T) {
	runner := walltest.Runner(t, s.config("30m"))
	session, err := runner.OpenSession(t.Context(), brig.SessionRequest{})
	testenv.Check(t, err)
	long := shell("echo ok")
	long.Limits.Wall = 10 * time.Minute
	if _, err := runner.Run(t.Context(), long); !errors.Is(err, brig.ErrAtCapacity) || !brig.NothingRan(err) {
		t.Errorf("want the session to hold the day's budget, got %v", err)
	}
	_, err = session.Close(t.Context())
	testenv.Check(t, err)
	testenv.Eventually(t, "the unused time is back", func() bool { _, err := runner.Run(t.Context(), long); return err == nil })
}

func (s *Service) wantAllFaults(t *testing.T) {
	counts := s.Faults.Counts()
	if t.Log(counts); min(counts[Limited], counts[Failed], counts[LostReply], counts[Cut]) == 0 {
		t.Errorf("a fault was never injected: %v", counts)
	}
}

// runsOnce goes on until every fault has struck.
func (s *Service) runsOnce(t *testing.T) {
	s.Faults.Set(s.Faults.Random)
	session, err := walltest.Runner(t, s.config(ample)).OpenSession(t.Context(), brig.SessionRequest{})
	testenv.Check(t, err)
	want := ""
	for i := 0; ; i++ {
		want += strconv.Itoa(i) + "\n"
		res, err := session.Run(t.Context(), shell(fmt.Sprintf("echo %d >>log; cat log", i)))
		if testenv.Check(t, err); res.Stdout != want {
			t.Fatalf("after %d commands the log is %q", i+1, res.Stdout)
		}
		if c := s.Faults.Counts(); i >= 20 && min(c[Limited], c[Failed], c[LostReply], c[Cut]) > 0 || i == 2000 {
			break
		}
	}
	s.wantAllFaults(t)
}

func (s *Service) conforms(t *testing.T) {
	s.Faults.Set(s.Faults.Random)
	conformance.Run(t, conformance.Target{
		Provider: s.Provider, Tier: brig.TierProcess, Config: s.config(ample), Slowdown: 2, Parallel: parallel, ProxyOnly: s.Rootless,
	})
	s.wantAllFaults(t)
}
