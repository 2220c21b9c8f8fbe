package assemble

import (
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/docker"
)

var dockerKey = config.Declare[struct {
	Host    string `toml:"host"`
	Image   string `toml:"image"`
	Runtime string `toml:"runtime"`
}]("docker")

func init() {
	factories["docker"] = func(s Settings) (provider.Provider, error) { return docker.New(Docker(s)), nil }
}

// Docker returns the settings of the docker provider.
func Docker(s Settings) docker.Config {
	table := dockerKey.In(s.File)
	return docker.Config{Home: s.Home, Host: table.Host, Image: table.Image, Runtime: table.Runtime}
}
