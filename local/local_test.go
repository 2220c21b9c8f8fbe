package local_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/local"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var answer = brig.Request{Language: "javascript", Code: "console.log(6 * 7)"}

func newRunner(t *testing.T, options ...local.Option) brig.Runner {
	t.Helper()
	runner, err := local.New(options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { runner.Close() })
	return runner
}

func wantAnswer(t *testing.T, runner brig.Runner, refusal *brig.Error) {
	t.Helper()
	res, err := runner.Run(t.Context(), answer)
	if refusal == nil && (err != nil || res.Stdout != "42\n") || refusal != nil && (!errors.Is(err, refusal) || !brig.NothingRan(err)) {
		t.Errorf("got %+v and %v, want the refusal %v", res, err, refusal)
	}
}

func configFile(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestNothingRunsUntilTheProgramNamesAProvider(t *testing.T) {
	name := configFile(t, `providers = ["quickjs"]`)
	t.Setenv("BRIG_CONFIG", name)
	wantAnswer(t, newRunner(t, local.WithHome(filepath.Dir(name))), brig.ErrDisabled)
	wantAnswer(t, newRunner(t, local.WithConfigFile(name)), nil)
}

func TestTheHigherFloorHolds(t *testing.T) {
	quickjs, high := local.WithProviders("quickjs"), local.WithConfigFile(configFile(t, `min_tier = "container"`))
	wantAnswer(t, newRunner(t, quickjs, local.WithMinimumIsolation(brig.TierProcess)), nil)
	wantAnswer(t, newRunner(t, quickjs, local.WithMinimumIsolation(brig.TierContainer)), brig.ErrInsufficientIsolation)
	wantAnswer(t, newRunner(t, quickjs, high, local.WithMinimumIsolation(brig.TierProcess)), brig.ErrInsufficientIsolation)
}

func TestAClosedRunnerRefuses(t *testing.T) {
	runner := newRunner(t, local.WithProviders("quickjs"))
	wantAnswer(t, runner, nil)
	if err := errors.Join(runner.Close(), runner.Close()); err != nil {
		t.Error(err)
	}
	wantAnswer(t, runner, brig.ErrDisabled)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for cause, option := range map[string]local.Option{
		`unknown provider "nativ"`: local.WithProviders("nativ"),
		"absent.toml":              local.WithConfigFile("absent.toml"),
		`unknown tier "strong"`:    local.WithConfigFile(configFile(t, `min_tier = "strong"`)),
		"not a size":               local.WithConfigFile(configFile(t, `max_limits.memory = "12x"`)),
	} {
		if runner, err := local.New(option); runner != nil || !errors.Is(err, brig.ErrInvalidRequest) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}

func TestConfigurationOfVersion1(t *testing.T) {
	t.Setenv("CRM_SECRET", strings.Repeat("fake", 10))
	info, err := newRunner(t, local.WithConfigFile("testdata/config-v1.toml")).Info(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	want := brig.Limits{
		CPU: 5 * time.Second, ExtraCPU: 500 * time.Millisecond, Wall: 2 * time.Minute, MemoryBytes: 1 << 30, Processes: 64,
		DiskBytes: 100e6, OutputBytes: 1e6, KeepBytes: 64 << 10, StackBytes: 16 << 20, OpenFiles: 256, FileBytes: 10 << 20,
	}
	if info.Ceilings != want || info.MinimumIsolation != brig.TierProcess || info.Providers[0].Name != "quickjs" ||
		len(info.Grants) != 1 || len(info.Grants[0].Routes) != 2 {
		t.Errorf("got %+v", info)
	}
}

func TestADaemonsConfigurationOpens(t *testing.T) {
	name := filepath.Join(t.TempDir(), "config.toml")
	text := "[server]\nmax_runs = 4\n[judge]\njobs = 1\n[exams]\nsimulators = []\n[e2b_api]\ntemplates = ['a']\n[fleet]\npatience = '5s'\n"
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	runner, err := local.New(local.WithConfigFile(name))
	if err != nil {
		t.Fatal(err)
	}
	runner.Close()
}
