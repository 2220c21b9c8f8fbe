package assemble

import (
	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/native"
)

var nativeKey = config.Declare[struct {
	Root         string `toml:"root"`
	CgroupParent string `toml:"cgroup_parent"`
	UIDBase      int    `toml:"uid_base"`
	Reuse        *bool  `toml:"reuse"`
}]("native")

func init() {
	factories["native"] = func(s Settings) (provider.Provider, error) {
		table := nativeKey.In(s.File)
		const lowest, highest = 1000, 1<<31 - 1<<16 - 1 // clear of system accounts, and of programs' signed ints
		if base := table.UIDBase; base != 0 && (base < lowest || base > highest) {
			return nil, fault.New(brig.ErrInvalidRequest, "%s: native.uid_base must be from %d to %d", s.File.Path, lowest, highest)
		}
		root, err := rootImage(s, table.Root)
		if err != nil {
			return nil, err
		}
		return native.New(native.Config{
			Home: s.Home, Root: root, CgroupParent: table.CgroupParent, UIDBase: table.UIDBase, NoReuse: table.Reuse != nil && !*table.Reuse,
		}), nil
	}
}
