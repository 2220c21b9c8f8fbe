// Package quickjs is the provider that needs nothing installed: JavaScript and TypeScript on the built-in
// engine, in a worker process.
package quickjs

import (
	"context"
	"fmt"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/inmemory"
	"github.com/brig-sandbox/brig/internal/sandbox/jsengine"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/subprocess"
)

const role = "brig-quickjs"

func init() {
	inmemory.Serve(role, func([]string) (hostcall.Engine, error) {
		return jsengine.Engine{NewVM: jsengine.NewTranslatedVM}.Run, nil
	})
}

// Provider is the quickjs provider. Its zero value is ready.
type Provider struct{ provider.Plain }

// Name returns "quickjs".
func (Provider) Name() string { return "quickjs" }

// Capabilities says that a box runs code, and no commands.
func (Provider) Capabilities() provider.Capabilities {
	return provider.Capabilities{Sessions: true, Grants: true, RuntimeBytes: subprocess.RuntimeBytes, DiskBesideMemory: true}
}

// Probe runs a script in a worker.
func (Provider) Probe(ctx context.Context) (provider.Evidence, error) {
	script := brig.File{Path: "probe.js", Text: "console.log(6 * 7)"}
	evidence, err := inmemory.Probe(ctx, inmemory.InWorker(role), provider.Command{Argv: []string{language.RoleJavaScript, script.Path}, Builtin: true}, script)
	if err != nil {
		return evidence, fmt.Errorf("%w; brig must be able to run its own executable", err)
	}
	evidence.Facts["engine"] = "QuickJS, translated to Go"
	return evidence, nil
}

// Identity is constant, since all that the provider needs is in the executable.
func (Provider) Identity() string { return role }

// Toolchain offers JavaScript and TypeScript.
func (Provider) Toolchain(_ context.Context, lang *language.Language) (*language.Toolchain, error) {
	return lang.BuiltIn()
}

// Start returns a box in memory. Each of its commands gets a worker.
func (Provider) Start(_ context.Context, spec provider.Spec) (provider.Box, error) {
	return inmemory.New(spec, inmemory.InWorker(role)), nil
}

// Close has nothing to do: workers end with their boxes.
func (Provider) Close() error { return nil }
