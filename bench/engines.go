package main

import (
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/wasm"
	"github.com/brig-sandbox/brig/local"
)

func javaScriptEngines(b *bench) error {
	_, err := wasm.Install(b.ctx, "", "", io.Discard)
	b.check(err)
	inProcess, err := local.New(local.WithProviders("wasm"), local.WithWasmInProcess())
	b.check(err)
	b.cleanup(func() { inProcess.Close() })
	quickjs, worker := b.runner(`providers = ["quickjs"]`), b.runner(`providers = ["wasm"]`)
	for _, c := range [][2]string{
		{"One line of JavaScript", "console.log(6 * 7)"},
		{"A million additions", "let sum = 0; for (let i = 0; i < 1e6; i++) sum += i; console.log(sum)"},
	} {
		req := brig.Request{Language: "javascript", Code: c[1]}
		b.compare(c[0], b.request("quickjs", quickjs, req), b.request("wasm, in a worker", worker, req), b.request("wasm, in process", inProcess, req))
	}
	return nil
}

func compileCache(b *bench) error {
	runner := b.runner(`providers = ["native"]`)
	for _, req := range []brig.Request{
		{Language: "c", Code: "#include <stdio.h>\nint main(void) { puts(\"42\"); }"},
		{Language: "go", Code: "package main\nimport \"fmt\"\nfunc main() { fmt.Println(42) }"},
	} {
		changed := req
		first := b.request("new code", runner, req)
		first.run = func() error {
			changed.Code += "\n"
			return b.request("new code", runner, changed).run()
		}
		b.compare("A run in "+req.Language, b.request("the same code again", runner, req), first)
	}
	return nil
}
