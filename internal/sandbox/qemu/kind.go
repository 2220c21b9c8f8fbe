package qemu

import (
	"context"
	"io"
	"strings"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Kind describes the provider.
var Kind = provider.Kind{
	Name: name,
	New: func(s provider.Settings) (provider.Provider, error) {
		c, err := configOf(s)
		return New(c), err
	},
	Setup: &provider.Setup{Summary: "Prepare the kernel and the root disk of the microVM", Prepare: prepareMachine, Try: true},
}

func configOf(s provider.Settings) (c Config, err error) {
	table := s.File.QEMU
	c = Config{
		Home: s.Home, Command: s.File.Program(table.Command), Accel: strings.ToLower(table.Accel), CPUs: int(table.CPUs),
		NoSnapshots: table.Snapshots != nil && !*table.Snapshots, Kernel: s.File.Resolve(table.Kernel), Modules: s.File.Resolve(table.Modules),
		CgroupParent: table.CgroupParent,
	}
	if c.Accel != "" && c.Accel != KVM && c.Accel != Emulated {
		return c, s.File.Mistake("qemu.accel is %q: use %q or %q, or leave it out", table.Accel, KVM, Emulated)
	}
	if c.Modules != "" && c.Kernel == "" {
		return c, s.File.Mistake("qemu.modules needs the qemu.kernel that they belong to")
	}
	c.Root, err = s.Root(table.Root)
	return c, err
}

func prepareMachine(ctx context.Context, s provider.Settings, _ map[string]string, progress io.Writer) error {
	c, err := configOf(s)
	if err != nil {
		return err
	}
	return Setup(ctx, c, s.Languages.All(), progress)
}
