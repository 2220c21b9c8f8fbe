package config

import (
	"github.com/brig-sandbox/brig/internal/base/units"
)

// Limits are the ceilings on a request's limits.
type Limits struct {
	CPU       units.Time `toml:"cpu"`
	ExtraCPU  units.Time `toml:"extra_cpu"`
	Wall      units.Time `toml:"wall"`
	Memory    units.Size `toml:"memory"`
	Processes uint32     `toml:"processes"`
	Disk      units.Size `toml:"disk"`
	Output    units.Size `toml:"output"`
	Keep      units.Size `toml:"keep"`
	Stack     units.Size `toml:"stack"`
	OpenFiles uint32     `toml:"open_files"`
	File      units.Size `toml:"file"`
}

// Sessions bounds sessions.
type Sessions struct {
	Idle           units.Time `toml:"idle"`
	Lifetime       units.Time `toml:"lifetime"`
	MaxLifetime    units.Time `toml:"max_lifetime"`
	PerCaller      uint16     `toml:"per_caller"`
	Total          uint16     `toml:"total"`
	InterruptGrace units.Time `toml:"interrupt_grace"`
	KeepReceipts   units.Time `toml:"keep_receipts"`
	BackgroundCPU  units.Time `toml:"background_cpu"`
}

// Snapshots places and bounds the store of snapshots and paused sessions.
type Snapshots struct {
	Dir          string     `toml:"dir"`
	Quota        units.Size `toml:"quota"`
	MaxPerCaller uint32     `toml:"max_per_caller"`
	Lifetime     units.Time `toml:"lifetime"`
}

// Pool bounds the sandboxes that are prepared ahead.
type Pool struct {
	Enabled *bool      `toml:"enabled"`
	Memory  units.Size `toml:"memory"`
	Idle    units.Time `toml:"idle"`
	// OwnersShare gives all of a caller's owners the same templates.
	OwnersShare bool `toml:"owners_share"`
}

// Receipts names the signing key and the log.
type Receipts struct {
	Key  string `toml:"key"`
	Log  string `toml:"log"`
	Tree string `toml:"tree"`
}

// An Image says who may use the images whose names match its key, beside the caller "local".
type Image struct {
	Callers []string `toml:"callers"`
}

// A Grant lets code call some routes of an API.
type Grant struct {
	Description      string            `toml:"description"`
	BaseURL          string            `toml:"base_url"`
	AllowHTTP        bool              `toml:"allow_http"`
	CAFile           string            `toml:"ca_file"`
	Callers          []string          `toml:"callers"`
	Routes           []string          `toml:"routes"`
	AllowInWildcards string            `toml:"allow_in_wildcards"`
	Query            []string          `toml:"query"`
	Headers          []string          `toml:"headers"`
	ReplyHeaders     []string          `toml:"reply_headers"`
	SetHeaders       map[string]string `toml:"set_headers"`
	MaxCalls         *int              `toml:"max_calls"`
	MaxConcurrent    *int              `toml:"max_concurrent"`
	MaxRequest       *units.Size       `toml:"max_request"`
	MaxReply         *units.Size       `toml:"max_reply"`
	MaxTotal         *units.Size       `toml:"max_total"`
	Timeout          units.Time        `toml:"timeout"`
	Credential       *Credential       `toml:"credential"`
}

// A Credential is how a grant proves itself. The `for` tags list the types that a key applies to;
// a key without one applies to all.
type Credential struct {
	Type       string     `toml:"type"`
	Header     string     `toml:"header"`
	Prefix     string     `toml:"prefix"`
	SecretEnv  string     `toml:"secret_env" for:"jwt oauth2 bearer header"`
	SecretFile string     `toml:"secret_file" for:"jwt oauth2 bearer header"`
	Algorithm  string     `toml:"algorithm" for:"jwt"`
	Issuer     string     `toml:"issuer" for:"jwt"`
	KeyID      string     `toml:"key_id" for:"jwt"`
	Audience   string     `toml:"audience" for:"jwt oauth2"`
	Scopes     []string   `toml:"scopes" for:"jwt oauth2"`
	TTL        units.Time `toml:"ttl" for:"jwt command"`
	TokenURL   string     `toml:"token_url" for:"oauth2"`
	ClientID   string     `toml:"client_id" for:"oauth2"`
	Command    []string   `toml:"command" for:"command"`
}
