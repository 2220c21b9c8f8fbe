package setup

import (
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/docker"
	"github.com/brig-sandbox/brig/internal/sandbox/dockercloud"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b"
	"github.com/brig-sandbox/brig/internal/sandbox/gvisor"
	"github.com/brig-sandbox/brig/internal/sandbox/native"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/qemu"
	"github.com/brig-sandbox/brig/internal/sandbox/quickjs"
	"github.com/brig-sandbox/brig/internal/sandbox/wasm"
)

// Kinds lists the providers. "auto" tries those that cost no money, in this order.
var Kinds = []provider.Kind{
	native.Kind,
	gvisor.Kind,
	docker.Kind,
	qemu.Kind,
	quickjs.Kind,
	wasm.Kind,
	e2b.Kind,
	dockercloud.Kind,
}

// Auto stands for every provider that costs no money.
const Auto = "auto"

// Names lists the providers by name.
func Names() (names []string) {
	for _, k := range Kinds {
		names = append(names, k.Name)
	}
	slices.Sort(names)
	return names
}

// ForProviders returns what providers are made from.
func ForProviders(s Settings) (provider.Settings, error) {
	languages, err := Languages(s)
	return provider.Settings{File: s.File, Home: s.Home, Languages: languages, InProcess: s.InProcess}, err
}

func providers(names []string, s provider.Settings) (made []provider.Provider, err error) {
	seen := map[string]bool{}
	for _, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		if name != Auto && !slices.Contains(Names(), name) {
			return nil, fault.New(brig.ErrInvalidRequest, "unknown provider %q: use %s or %s", name, strings.Join(Names(), ", "), Auto)
		}
		for _, k := range Kinds {
			if !seen[k.Name] && (k.Name == name || name == Auto && !k.Paid) {
				p, err := k.New(s)
				if err != nil {
					return nil, err
				}
				seen[k.Name], made = true, append(made, p)
			}
		}
	}
	return made, nil
}
