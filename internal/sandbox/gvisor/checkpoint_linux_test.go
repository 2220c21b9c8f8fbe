package gvisor_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/drivers"
	"github.com/brig-sandbox/brig/internal/sandbox/gvisor"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func direct(t testing.TB) provider.Provider {
	testenv.Tool(t, "runsc", "apt install runsc")
	walltest.UseAgent(t)
	p := gvisor.New(gvisor.Config{Home: home.Home(os.Getenv("BRIG_HOME"))})
	t.Cleanup(func() { testenv.Check(t, p.Close()) })
	return p
}

func needNumPy(t testing.TB) {
	if exec.Command("/usr/bin/python3", "-c", "import importlib.util as u, sys; sys.exit(not u.find_spec('numpy'))").Run() != nil {
		testenv.Missing(t, "NumPy is missing: apt install python3-numpy")
	}
}

func TestForksKeepMemory(t *testing.T)            { walltest.ForksKeepMemory(t, direct(t)) }
func TestOthersCannotRestore(t *testing.T)        { walltest.OthersCannotRestore(t, direct(t)) }
func TestFailedCheckpointsDoNoHarm(t *testing.T)  { walltest.FailedCheckpointsDoNoHarm(t, direct(t)) }
func TestCheckpointsOfBusyProcesses(t *testing.T) { walltest.BusyProcessesNoticeNothing(t, direct(t)) }

func TestForksHaveTheirOwnNetwork(t *testing.T) {
	for _, box := range walltest.ForksHaveTheirOwnNetwork(t, direct(t)) {
		if _, err := box.Checkpoint(t.Context(), t.TempDir(), nil); err == nil || !strings.Contains(err.Error(), "listed IP address") {
			t.Errorf("want no checkpoint that runsc could not restore, got %v", err)
		}
	}
}

func TestCheckpointIsRefusedOnceAMappedFileHasChanged(t *testing.T) {
	p, spec, dir := direct(t), walltest.Kept(""), t.TempDir()
	library := filepath.Join(dir, "library")
	testenv.Check(t, errors.Join(os.Chmod(dir, 0o755), os.WriteFile(library, []byte("first"), 0o644)))
	spec.Mounts = provider.PathsOf([]string{dir})
	original := walltest.Python(t, walltest.Open(t, p, spec))
	original.Run(fmt.Sprintf("import mmap, os; pages = mmap.mmap(os.open(%q, 0), 0, prot=mmap.PROT_READ)", library))
	spec.Restore = walltest.Save(t, original.Box)
	original.Fork(p, spec).Gives("pages[:]", "b'first'")
	testenv.Check(t, errors.Join(os.Remove(library), os.WriteFile(library, []byte("second"), 0o644)))
	if _, err := p.Start(t.Context(), spec); !errors.Is(err, provider.ErrCannotRestore) || !strings.Contains(err.Error(), `library" has changed`) {
		t.Errorf("want a refusal that names the file, got %v", err)
	}
}

func TestForksDrawTheirOwnNumbers(t *testing.T) {
	needNumPy(t)
	node, err := filepath.EvalSymlinks(testenv.Tool(t, "node", "apt install nodejs"))
	testenv.Check(t, err)
	p, spec := direct(t), walltest.Kept("")
	spec.Mounts = provider.PathsOf([]string{node})
	const script = "const c = require('crypto'), {random} = Math, {randomUUID} = c; random(), randomUUID(), c.randomInt(9)"
	scripts := []string{"random()", "randomUUID()", "c.randomInt(2 ** 40)", "c.randomBytes(8)", "crypto.getRandomValues(new Uint32Array(2))"}
	for name, c := range map[string]struct {
		cmd          provider.Command
		start, alike string
		apart        []string
	}{
		"numpy": {
			provider.Command{Argv: drivers.Python("/usr/bin/python3")},
			"from numpy import random as r; loose, old, chosen, older = r.default_rng(), r.RandomState(), r.default_rng(7), r.RandomState(7)",
			"chosen.random(), older.random()", []string{"r.random()", "loose.random()", "old.random()"},
		},
		"numpy's shared generator alone": {
			provider.Command{Argv: drivers.Python("/usr/bin/python3")}, "from numpy import random as r; r.seed(1); chosen = r.default_rng(1 << 127)",
			"chosen.random()", []string{"r.random()"},
		},
		"node": {
			provider.Command{Argv: drivers.Node(node)}, script + "; await require('util').promisify(c.randomBytes)(8)", "random === Math.random",
			append(scripts, "c.generateKeyPairSync('ed25519').publicKey.export({format: 'jwk'}).x", "require('util').promisify(c.randomBytes)(8)"),
		},
		"built-in": {provider.Command{Argv: []string{"brig-cells"}, Builtin: true}, script, "random === Math.random", scripts},
	} {
		t.Run(name, func(t *testing.T) {
			spec := spec
			original := walltest.Interpret(t, walltest.Open(t, p, spec), c.cmd)
			original.Run(c.start)
			spec.Restore = walltest.Save(t, original.Box)
			left, right := original.Fork(p, spec), original.Fork(p, spec)
			walltest.DrawApart(t, c.apart, original, left, right)
			left.Gives(c.alike, original.Run(c.alike))
		})
	}
}
