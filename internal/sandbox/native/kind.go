package native

import (
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Kind describes the provider.
var Kind = provider.Kind{Name: name, New: fromSettings, Setup: &provider.Setup{Summary: "Try a sandbox", Try: true}}

func fromSettings(s provider.Settings) (provider.Provider, error) {
	table := s.File.Native
	const lowest, highest = 1000, 1<<31 - 1<<16 - 1 // clear of system accounts, and of programs' signed ints
	if base := table.UIDBase; base != 0 && (base < lowest || base > highest) {
		return nil, s.File.Mistake("native.uid_base must be from %d to %d", lowest, highest)
	}
	root, err := s.Root(table.Root)
	return New(Config{Home: s.Home, Root: root, CgroupParent: table.CgroupParent, UIDBase: table.UIDBase, NoReuse: table.Reuse != nil && !*table.Reuse}), err
}
