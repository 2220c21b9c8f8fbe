package local

import "github.com/brig-sandbox/brig/internal/setup"

// WithWasmInProcess has the "wasm" provider run code on a thread of your own process, not in a worker.
// A run then starts sooner and computes several times more slowly.
//
// WebAssembly's own checks become the only wall: a bug in wazero would expose your process's memory. For
// that reason the Runner never loads the stored signing key. Only Linux can limit the code's CPU time.
func WithWasmInProcess() Option {
	return Option{func(s *setup.Settings) error { s.InProcess = true; return nil }}
}
