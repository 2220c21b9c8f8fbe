package config

import (
	"github.com/brig-sandbox/brig/internal/base/units"
)

// Native is the native provider's table.
type Native struct {
	Root         string `toml:"root"`
	CgroupParent string `toml:"cgroup_parent"`
	UIDBase      int    `toml:"uid_base"`
	Reuse        *bool  `toml:"reuse"`
}

// GVisor is the gvisor provider's table.
type GVisor struct {
	Runsc        string `toml:"runsc"`
	Platform     string `toml:"platform"`
	Root         string `toml:"root"`
	CgroupParent string `toml:"cgroup_parent"`
}

// Docker is the docker provider's table.
type Docker struct {
	Host    string `toml:"host"`
	Image   string `toml:"image"`
	Runtime string `toml:"runtime"`
}

// QEMU is the qemu provider's table.
type QEMU struct {
	Command      string `toml:"command"`
	Accel        string `toml:"accel"`
	CPUs         uint8  `toml:"cpus"`
	Snapshots    *bool  `toml:"snapshots"`
	Kernel       string `toml:"kernel"`
	Modules      string `toml:"modules"`
	Root         string `toml:"root"`
	CgroupParent string `toml:"cgroup_parent"`
}

// E2B is the e2b provider's table.
type E2B struct {
	Hosted
	SandboxURL string `toml:"sandbox_url"`
	KeyEnv     string `toml:"api_key_env"`
	Template   string `toml:"template"`
}

// DockerCloud is the dockercloud provider's table.
type DockerCloud struct {
	Hosted
	HubURL   string `toml:"hub_url"`
	Username string `toml:"username"`
	TokenEnv string `toml:"token_env"`
	Image    string `toml:"image"`
}

// Hosted holds the keys that both services' tables have.
type Hosted struct {
	APIURL      string      `toml:"api_url"`
	Guest       string      `toml:"guest"`
	Lifetime    units.Time  `toml:"lifetime"`
	DailyBudget *units.Time `toml:"daily_budget"`
}
