package assemble

import (
	"context"
	"io"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/language"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/qemu"
)

var qemuKey = config.Declare[struct {
	Command      string `toml:"command"`
	Accel        string `toml:"accel"`
	CPUs         uint8  `toml:"cpus"`
	Snapshots    *bool  `toml:"snapshots"`
	Kernel       string `toml:"kernel"`
	Modules      string `toml:"modules"`
	Root         string `toml:"root"`
	CgroupParent string `toml:"cgroup_parent"`
}]("qemu")

func init() {
	factories["qemu"] = func(s Settings) (provider.Provider, error) {
		c, err := qemuConfig(s)
		return qemu.New(c), err
	}
}

func qemuConfig(s Settings) (qemu.Config, error) {
	table := qemuKey.In(s.File)
	c := qemu.Config{
		Home: s.Home, Command: programPath(s, table.Command), Accel: strings.ToLower(table.Accel), CPUs: int(table.CPUs),
		NoSnapshots: table.Snapshots != nil && !*table.Snapshots, Kernel: s.File.Resolve(table.Kernel), Modules: s.File.Resolve(table.Modules),
		CgroupParent: table.CgroupParent,
	}
	if c.Accel != "" && c.Accel != qemu.KVM && c.Accel != qemu.Emulated {
		return c, fault.New(brig.ErrInvalidRequest, "%s: qemu.accel is %q: use %q or %q, or leave it out", s.File.Path, table.Accel, qemu.KVM, qemu.Emulated)
	}
	if c.Modules != "" && c.Kernel == "" {
		return c, fault.New(brig.ErrInvalidRequest, "%s: qemu.modules needs the qemu.kernel that they belong to", s.File.Path)
	}
	var err error
	c.Root, err = rootImage(s, table.Root)
	return c, err
}

// SetUpQEMU prepares the qemu provider's kernel and disk.
func SetUpQEMU(ctx context.Context, s Settings, progress io.Writer) error {
	c, err := qemuConfig(s)
	if err != nil {
		return err
	}
	languages, err := language.NewSet(languagesKey.In(s.File), s.Home)
	if err != nil {
		return err
	}
	return qemu.Setup(ctx, c, languages.All(), progress)
}
