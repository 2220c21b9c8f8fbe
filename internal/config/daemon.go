package config

import (
	"github.com/brig-sandbox/brig/internal/base/units"
)

// Server is the daemon's table.
type Server struct {
	Listen  string `toml:"listen"`
	TLSCert string `toml:"tls_cert"`
	TLSKey  string `toml:"tls_key"`
	// PortsListen is where the HTTP servers in sandboxes are shown, and PortsURL how browsers reach that.
	PortsListen string `toml:"ports_listen"`
	PortsURL    string `toml:"ports_url"`

	Runs          uint16            `toml:"max_runs"`
	RunsPerCaller uint16            `toml:"max_runs_per_caller"`
	Callers       map[string]Caller `toml:"callers"`
	// Queue is a pointer because zero, for no queue, is a choice.
	Queue     *uint16    `toml:"max_queue"`
	QueueWait units.Time `toml:"queue_wait"`

	IdleConnections uint16 `toml:"max_idle_connections"`
	// PublicUsage shows each caller's usage in /metrics without a token.
	PublicUsage bool `toml:"public_usage"`

	Body         units.Size `toml:"max_body"`
	ReadTimeout  units.Time `toml:"read_timeout"`
	WriteTimeout units.Time `toml:"write_timeout"`
	Drain        units.Time `toml:"drain"`
}

// A Caller replaces the daemon's settings for one caller.
type Caller struct {
	Runs uint16 `toml:"max_runs"`
}

// A Quota bounds the caller that is its key, or with "*" each caller.
type Quota struct {
	Period    *units.Time `toml:"period"`
	CPU       *units.Time `toml:"cpu"`
	Traffic   *units.Size `toml:"traffic"`
	Memory    *units.Size `toml:"memory"`
	Disk      *units.Size `toml:"disk"`
	Snapshots *units.Size `toml:"snapshots"`
}

// Judge bounds each caller's judgements and stored problems.
type Judge struct {
	Jobs     uint8      `toml:"jobs"`
	Problems uint16     `toml:"max_problems"`
	Stored   units.Size `toml:"max_stored"`
}

// Exams adds simulators to the shipped ones.
type Exams struct {
	Simulators []string `toml:"simulators"`
}

// E2BAPI says what E2B's SDKs are served.
type E2BAPI struct {
	// Templates are further names for the provider's own root, and Aliases for images.
	Templates  []string          `toml:"templates"`
	Aliases    map[string]string `toml:"aliases"`
	ReadOnly   bool              `toml:"read_only"`
	SecretFile string            `toml:"secret_file"`
	// Builders are the callers who may build templates.
	Builders []string `toml:"builders"`
}

// Judge0 says how Judge0's API is served. Its limits are for each caller.
type Judge0 struct {
	// Callbacks and Addresses are a network's allow and addresses, for callback_url.
	Callbacks []string          `toml:"callbacks"`
	Addresses map[string]string `toml:"addresses"`
	// Network is what enable_network stands for.
	Network string `toml:"network"`
	// Languages gives further ids their languages.
	Languages map[string]string `toml:"languages"`

	Jobs   uint16     `toml:"jobs"`
	Queue  uint16     `toml:"max_queue"`
	Stored units.Size `toml:"max_stored"`
	Keep   units.Time `toml:"keep"`
}

// Piston says how Piston's API is served.
type Piston struct {
	// Versions are those that its clients are told, by language.
	Versions map[string]string `toml:"versions"`
}

// Fleet says how gateways and workers reach NATS.
type Fleet struct {
	User         string `toml:"user"`
	PasswordFile string `toml:"password_file"`
	Credentials  string `toml:"credentials"`
	TLSCA        string `toml:"tls_ca"`
	TLSCert      string `toml:"tls_cert"`
	TLSKey       string `toml:"tls_key"`
	// Patience is how long the other end of a call may be silent.
	Patience units.Time `toml:"patience"`
	// Replicas is how many servers of NATS hold a new bucket: by default three in a cluster.
	Replicas int `toml:"replicas"`
	// Callers, on a worker, are the only ones that it serves.
	Callers *[]string `toml:"callers"`
}
