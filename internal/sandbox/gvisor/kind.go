package gvisor

import (
	"strings"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Kind describes the provider.
var Kind = provider.Kind{Name: name, New: fromSettings, Setup: &provider.Setup{Summary: "Try a sandbox", Try: true}}

func fromSettings(s provider.Settings) (provider.Provider, error) {
	table := s.File.GVisor
	root, err := s.Root(table.Root)
	return New(Config{
		Home: s.Home, Runsc: s.File.Program(table.Runsc), Platform: strings.ToLower(table.Platform), Root: root, CgroupParent: table.CgroupParent,
	}), err
}
