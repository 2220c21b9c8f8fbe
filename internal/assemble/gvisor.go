package assemble

import (
	"path/filepath"
	"strings"

	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/gvisor"
)

var gvisorKey = config.Declare[struct {
	Runsc        string `toml:"runsc"`
	Platform     string `toml:"platform"`
	Root         string `toml:"root"`
	CgroupParent string `toml:"cgroup_parent"`
}]("gvisor")

func init() {
	factories["gvisor"] = func(s Settings) (provider.Provider, error) {
		table := gvisorKey.In(s.File)
		root, err := rootImage(s, table.Root)
		if err != nil {
			return nil, err
		}
		return gvisor.New(gvisor.Config{
			Home: s.Home, Runsc: programPath(s, table.Runsc), Platform: strings.ToLower(table.Platform), Root: root, CgroupParent: table.CgroupParent,
		}), nil
	}
}

// programPath leaves a bare name to be found in PATH, and resolves a path as the file's others.
func programPath(s Settings, value string) string {
	if value == "" || value == filepath.Base(value) {
		return value
	}
	return s.File.Resolve(value)
}
