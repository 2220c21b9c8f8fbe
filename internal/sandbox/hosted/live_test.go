//go:build live

package hosted_test

import (
	"os"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// live rents about a hundred sandboxes, for a few seconds each. BRIG_LIVE_CONFIG holds more TOML.
func live(t *testing.T, provider, variable string) {
	if os.Getenv(variable) == "" {
		t.Fatalf("set %s, or choose the other provider with -run", variable)
	}
	t.Setenv("BRIG_GUEST", testenv.Binary(t, "brig-guest"))
	conformance.Run(t, conformance.Target{Provider: provider, Config: os.Getenv("BRIG_LIVE_CONFIG"), Slowdown: 4, Parallel: 2})
}

func TestLiveE2B(t *testing.T) { live(t, "e2b", "E2B_API_KEY") }

func TestLiveDockerCloud(t *testing.T) { live(t, "dockercloud", "DOCKER_API_PAT") }
