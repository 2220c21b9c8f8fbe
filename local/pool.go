package local

import "github.com/brig-sandbox/brig/internal/setup"

// WithPool prepares unused sandboxes and interpreters ahead, as the daemon does, once requests repeat.
// The [pool] table of the configuration file bounds them.
func WithPool() Option {
	return Option{func(s *setup.Settings) error { s.Daemon = true; return nil }}
}
