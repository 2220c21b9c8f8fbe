package simulator

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

const wasiModule = wasi_snapshot_preview1.ModuleName

// An exit is how proc_exit leaves a call.
type exit uint32

func (e exit) Error() string { return fmt.Sprintf("it exited with code %d", uint32(e)) }

// addWASI offers what the standard libraries of C, Go and Rust import.
func addWASI(ctx context.Context, runtime wazero.Runtime) error {
	wasi := runtime.NewHostModuleBuilder(wasiModule)
	wasi_snapshot_preview1.NewFunctionExporter().ExportFunctions(wasi)
	// wazero's own closes the module, whose exports are needed after an empty main has ended.
	wasi.NewFunctionBuilder().WithFunc(func(code uint32) { panic(exit(code)) }).Export("proc_exit")
	_, err := wasi.Instantiate(ctx)
	return err
}

// A system is all that WASI shows to one episode. Nothing of the host's is in it, so that the same seed and
// answers give the same trajectory: it has no files, sockets, arguments, variables or input.
type system struct {
	now    int64
	stderr []byte // its start, since the last call began
}

// What is set here decides fingerprints, so it may never change.
func (s *system) config(key [32]byte) wazero.ModuleConfig {
	const step = 1000 // ns for each look at the clock, so that a loop that waits for it ends
	clock := func() int64 { s.now += step; return s.now }
	return wazero.NewModuleConfig().WithName("").WithStartFunctions().WithStderr(s).
		// A stream of its own, or what a language's runtime draws would shift the scenario.
		WithRandSource(rand.NewChaCha8(sha256.Sum256(append([]byte("wasi"), key[:]...)))).
		WithNanotime(clock, step).
		WithWalltime(func() (int64, int32) {
			now := clock()
			return now / int64(time.Second), int32(now % int64(time.Second))
		}, step).
		WithNanosleep(func(ns int64) { s.now += min(ns, int64(24*time.Hour)) })
}

func (s *system) Write(p []byte) (int, error) {
	const most = 300
	s.stderr = append(s.stderr, p[:min(len(p), most-len(s.stderr))]...)
	return len(p), nil
}

// explain adds to a trap the message of the panic or the assertion that led to it.
func (s *system) explain(err error) string {
	said, _, _ := bytes.Cut(bytes.TrimSpace(s.stderr), []byte("\n\n"))
	if len(said) == 0 {
		return firstLine(err)
	}
	return fmt.Sprintf("%s, after it wrote %q", firstLine(err), said)
}
