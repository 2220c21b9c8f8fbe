package walltest

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// TakesAnyImage starts boxes on two images in turn, and then a Runner's run on the first. Each has musl's loader under a name of its own.
func TakesAnyImage(t *testing.T, p provider.Provider, runner brig.Runner) {
	t.Helper()
	defer func() { testenv.Check(t, p.Close()) }()
	_, loader := MuslRoot(t)
	program, err := os.ReadFile(loader)
	testenv.Check(t, err)
	images := map[string]*image.Image{}
	for _, name := range []string{"one", "two"} {
		dir := t.TempDir()
		testenv.Check(t, os.WriteFile(filepath.Join(dir, "ld-"+name), program, 0o700))
		testenv.Check(t, os.Link(filepath.Join(dir, "ld-"+name), filepath.Join(dir, "a")))
		testenv.Check(t, Pack(dir, dir+".tar"))
		images[name], err = image.Import(t.Context(), "", dir+".tar", image.Options{Name: name})
		testenv.Check(t, err)
	}
	for _, name := range []string{"one", "two"} {
		box, err := p.Start(t.Context(), provider.Spec{Root: images[name], Kept: true, Limits: brig.Limits{MemoryBytes: 64 * mib, Processes: 16, DiskBytes: mib}})
		testenv.Check(t, err)
		for other := range images {
			var said strings.Builder
			if process, err := box.Start(t.Context(), provider.Command{Argv: []string{"/ld-" + other}, Stdout: io.Discard, Stderr: &said}); err == nil {
				_, _ = process.Wait()
			}
			if strings.HasPrefix(said.String(), "musl libc") != (other == name) {
				t.Errorf("on image %s, the program of image %s said %q", name, other, said.String())
			}
		}
		testenv.Check(t, box.Close())
	}
	res, err := runner.Run(t.Context(), brig.Request{Image: "one", Argv: []string{"/ld-one"}, Limits: brig.Limits{MemoryBytes: 64 * mib, DiskBytes: mib}})
	if err != nil || !strings.HasPrefix(res.Stderr, "musl libc") {
		t.Errorf("a request for the image: %+v, %v", res, err)
	}
}
