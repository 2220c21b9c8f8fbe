package gvisor_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

func needPandas(t testing.TB) {
	if exec.Command("/usr/bin/python3", "-c", "import importlib.util as u, sys; sys.exit(not u.find_spec('pandas'))").Run() != nil {
		testenv.Missing(t, "pandas is missing: apt install python3-pandas")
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
	needPandas(t)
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

// BenchmarkForkWithPandas reports a fork's first answer as a share of a cold start's.
func BenchmarkForkWithPandas(b *testing.B) {
	needPandas(b)
	const load, use = "import pandas; table = pandas.DataFrame({'n': range(1000)})", "int(table.n.sum())"
	p, spec := direct(b), walltest.Kept("")
	var cold, saving, forked time.Duration
	timed := func(sum *time.Duration, do func()) {
		began := time.Now()
		do()
		*sum += time.Since(began)
	}
	walltest.Save(b, walltest.Open(b, p, spec)) // the programs' digests are taken once
	for b.Loop() {
		var original, fork *walltest.Interpreter
		spec := spec
		timed(&cold, func() {
			original = walltest.Python(b, walltest.Open(b, p, spec))
			original.Gives(load+"; "+use, "499500")
		})
		timed(&saving, func() { spec.Restore = walltest.Save(b, original.Box) })
		timed(&forked, func() {
			fork = original.Fork(p, spec)
			fork.Gives(use, "499500")
		})
		testenv.Check(b, errors.Join(original.Box.Close(), fork.Box.Close()))
	}
	for unit, sum := range map[string]time.Duration{"cold-ms": cold, "save-ms": saving, "fork-ms": forked} {
		b.ReportMetric(sum.Seconds()*1000/float64(b.N), unit)
	}
	b.ReportMetric(float64(forked)/float64(cold), "fork/cold")
}
