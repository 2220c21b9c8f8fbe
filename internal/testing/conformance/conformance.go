// Package conformance is the one suite that every provider passes. It sees only a brig.Runner, so it also
// runs through the HTTP client and a fleet.
//
//	func TestConformance(t *testing.T) {
//		conformance.Run(t, conformance.Target{Provider: "gvisor", Slowdown: 2})
//	}
package conformance

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/local"
	"github.com/brig-sandbox/brig/receipt"
)

// A Target is a provider, and a way to reach it.
type Target struct {
	// Provider names a row of the golden table.
	Provider string
	// Tier is the tier that every result must state. Zero takes the golden table's.
	Tier brig.Tier
	// Config is TOML that the provider needs. The suite adds `providers`, and what a case needs.
	Config string
	// New returns a Runner with that whole configuration, which the suite closes. The default is Local.
	New func(t *testing.T, config string) brig.Runner

	// Slowdown stretches time limits, and from 2 up shrinks the largest transfers.
	Slowdown int
	// Parallel is how many cases run at once, within go test's -parallel. The default is 4.
	Parallel int
	// Extras selects the cases that need a large toolchain or package; see AllExtras.
	Extras []string
	// ProxyOnly is set where the agent cannot become root, and so cannot serve names to programs that ignore the proxy.
	ProxyOnly bool
}

// AllExtras selects every case.
var AllExtras = []string{"c", "cpp", "go", "java", "node", "pandas", "rust"}

// A Case is one promise.
type Case struct {
	// Name reads like "limits/cpu".
	Name string
	// Needs are what the case cannot do without. Where one is absent, the suite checks instead that
	// asking for it is refused as unsupported.
	Needs Need
	// Extra, if set, is the word in Target.Extras that selects the case.
	Extra string
	// Alone keeps other cases from running at the same time.
	Alone bool
	Run   func(*T)
}

var cases = slices.Concat(
	runCases, inputCases, fileCases, nameCases, cwdCases, languageCases, limitCases, usageCases, refusalCases, wallCases,
	sessionCases, sessionFileCases, cellCases, interpreterCases, handleCases, portCases, grantCases, networkCases, snapshotCases, terminalCases, judgeCases, examCases,
)

// Run runs the suite.
func Run(t *testing.T, target Target) {
	row, ok := golden[target.Provider]
	if !ok {
		t.Fatalf("provider %q has no row in the golden table", target.Provider)
	}
	os.Setenv(hostVariable, "1") // before any daemon starts, and t.Setenv forbids parallel tests
	target.Tier = cmp.Or(target.Tier, row.tier)
	target.Slowdown = max(1, target.Slowdown)
	if target.New == nil {
		target.New = Local
	}
	suite := T{T: t, Target: target, has: row.has}
	suite = *suite.With("")

	slots := make(chan struct{}, cmp.Or(target.Parallel, 4))
	// The group returns only when its parallel cases have, so a caller's deferred calls come after them.
	t.Run(target.Provider, func(t *testing.T) {
		for _, c := range cases {
			if c.Extra != "" && !slices.Contains(target.Extras, c.Extra) {
				continue
			}
			t.Run(c.Name, func(t *testing.T) {
				if !c.Alone {
					t.Parallel()
				}
				slots <- struct{}{}
				defer func() { <-slots }()
				own := suite
				own.T = t
				if absent := c.Needs &^ row.has; absent != 0 {
					own.wantUnsupported(absent)
				} else {
					c.Run(&own)
				}
			})
		}
	})
}

// Local returns a Runner inside the test's process.
func Local(t *testing.T, config string) brig.Runner {
	t.Helper()
	runner, err := local.New(local.WithConfigFile(ConfigFile(t, config)))
	if err != nil {
		t.Fatal(err)
	}
	return runner
}

// ConfigFile saves a configuration, and returns its path.
func ConfigFile(t *testing.T, config string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(name, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// NewRunner returns another Runner on the target, with more TOML. It is closed when the case ends.
func (t *T) NewRunner(config string) brig.Runner {
	t.Helper()
	merged := map[string]any{"providers": []string{t.Target.Provider}}
	for _, text := range []string{t.Target.Config, config} {
		var table map[string]any
		t.Check(toml.Unmarshal([]byte(text), &table))
		merge(merged, table)
	}
	text, err := toml.Marshal(merged)
	t.Check(err)
	runner := t.Target.New(t.T, string(text))
	t.Cleanup(func() {
		if err := runner.Close(); err != nil {
			t.Errorf("closing the runner: %v", err)
		}
	})
	return runner
}

func merge(into, from map[string]any) {
	for key := range from {
		old, _ := into[key].(map[string]any)
		if table, ok := from[key].(map[string]any); ok && old != nil {
			merge(old, table)
		} else {
			into[key] = from[key]
		}
	}
}

// With returns a T whose Runner is a new one, with more TOML.
func (t *T) With(config string) *T {
	t.Helper()
	other := *t
	other.Runner = t.NewRunner(config)
	info, err := other.Runner.Info(t.Ctx())
	t.Check(err)
	i := slices.IndexFunc(info.Providers, func(p brig.ProviderInfo) bool { return p.Name == t.Target.Provider })
	if i < 0 {
		_, err = other.Runner.Run(t.Ctx(), JavaScript("0"))
		t.Fatalf("provider %s is not ready: %v", t.Target.Provider, err)
	}
	other.Offered = info.Providers[i]
	other.Keys, err = receipt.ParseKeys([]byte(info.PublicKey))
	t.Check(err)
	return &other
}
