package config

import "github.com/brig-sandbox/brig/internal/base/units"

// A Network is a list of hosts that a request may ask for, or under the name "packages" the mirror.
type Network struct {
	Description    string            `toml:"description"`
	Allow          []string          `toml:"allow"`
	Addresses      map[string]string `toml:"addresses"`
	Callers        []string          `toml:"callers"`
	MaxConnections *int              `toml:"max_connections"`
	MaxBytes       *units.Size       `toml:"max_bytes"`

	Mirror
}

// Mirror holds the keys that only the network "packages" has.
type Mirror struct {
	PyPI     string      `toml:"pypi"`
	NPM      string      `toml:"npm"`
	Go       string      `toml:"go"`
	Crates   string      `toml:"crates"`
	Apt      string      `toml:"apt"`
	Only     *[]string   `toml:"only"`
	MaxCache *units.Size `toml:"max_cache"`
	Offline  bool        `toml:"offline"`
}

// Egress says how networks reach the outside.
type Egress struct {
	Proxy    string `toml:"proxy"`
	ProxyEnv string `toml:"proxy_env"`
	CAFile   string `toml:"ca_file"`
}
