//go:build linux

package client_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Target{Provider: "native", New: func(t *testing.T, config string) brig.Runner {
		return must(daemontest.Start(t, daemontest.Options{Config: config}).Client())
	}})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// native starts a daemon, with more configuration.
func native(t *testing.T, config string) (*daemontest.Daemon, *client.Client) {
	d := daemontest.Start(t, daemontest.Options{Config: "providers = [\"native\"]\n" + config})
	return d, must(d.Client())
}

func shell(script string) brig.Request { return brig.Request{Argv: []string{"sh", "-c", script}} }

// wantError checks an error's kind, its text, and its claim that nothing ran.
func wantError(t *testing.T, err, kind error, text string, nothingRan bool) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) || brig.NothingRan(err) != nothingRan {
		t.Errorf("want %v with %q and nothing ran = %t, got %v", kind, text, nothingRan, err)
	}
}
