package exam_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/grading/simulator"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// build compiles a simulator, and returns the module's path.
func build(t *testing.T, source, name string) string {
	testenv.Tool(t, "clang-14", "apt install clang-14 lld-14 wasi-libc libclang-rt-14-dev-wasm32")
	module := filepath.Join(t.TempDir(), name+".wasm")
	if out, err := exec.Command("simulators/build.sh", source, module).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return module
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestShippedModulesAreWhatTheirSourcesMake(t *testing.T) {
	for _, name := range exam.Names() {
		if !bytes.Equal(read(t, build(t, "simulators/"+name+".c", name)), read(t, "simulators/"+name+".wasm")) {
			t.Errorf("%s.wasm is not what %[1]s.c compiles to: see simulators/build.sh", name)
		}
	}
}

func TestAWorkerSimulatesExactlyAsThisProcessDoes(t *testing.T) {
	runner, s := newRunner(t, "native"), example(t, "lander/pass.py")
	own, err := exam.New("rocket", read(t, "simulators/lander.wasm"), "")
	must(t, err)
	s.Seed = "1"
	here, there := run(t, runner, exam.Named("lander"), s), run(t, runner, own, s)
	if !there.Passed || here.Fingerprint != there.Fingerprint || here.SimulatorSHA256 != there.SimulatorSHA256 {
		t.Errorf("%s here and %s in a worker", here.Fingerprint, there.Fingerprint)
	}
}

func TestASimulatorsFaultIsNeverTheControllers(t *testing.T) {
	runner := newRunner(t, "native")
	usual := simulator.CPU
	defer func() { simulator.CPU = usual }()
	for define, want := range map[string]struct {
		message string
		refused bool
	}{
		"SOUND":                                     {},
		`LAYOUT "abi": 2, "ticks": 5, "new": 1`:     {"knows version 1", true},
		`LAYOUT "abi": 1, "ticks": 9999999`:         {"may have 1 to", true},
		`LAYOUT "abi": 1, "tiks": 5`:                {`"tiks"`, true},
		"ROW (double *)-8":                          {"outside its memory", true},
		"STEP absent()":                             {"only brig.random and WASI", true},
		"STEP exit(0)":                              {"tick 0: step trapped: it exited with code 0", false},
		"STEP __builtin_trap()":                     {"tick 0: step trapped", false},
		"STEP row[0] = row[1] / row[1]":             {`"a" became NaN`, false},
		"STEP return 7":                             {"step returned 7", false},
		"STEP return FAILED":                        {"reason does not return a text", false},
		"STEP for (;;) *(volatile double *)row = 0": {"cpu limit", false},
		"STEP if (__builtin_wasm_memory_grow(0, 4096) == -1) return 9": {"step returned 9", false},
	} {
		if simulator.CPU = usual; want.message == "cpu limit" {
			simulator.CPU = time.Second
		}
		source := filepath.Join(t.TempDir(), "faulty.c")
		must(t, os.WriteFile(source, append([]byte("#define "+define+"\n"), read(t, "testdata/faulty.c")...), 0o600))
		e, err := exam.Load(build(t, source, "faulty"))
		must(t, err)
		res, err := exam.Run(t.Context(), runner, e, submit("bash", "while read -r _; do echo 0; done"))
		switch {
		case want.message == "":
			if err != nil || !res.Passed || res.Ticks != 5 {
				t.Errorf("a sound simulator gave %v and %v", res, err)
			}
		case err == nil || brig.NothingRan(err) != want.refused:
			t.Errorf("%s: got %v, and nothing ran: %v", define, err, brig.NothingRan(err))
		default:
			contains(t, err.Error(), want.message)
		}
	}
}

func TestNewRefusesWhatCannotBeAnExam(t *testing.T) {
	module := read(t, "simulators/lander.wasm")
	for name, data := range map[string][]byte{"a/b": module, "": module, "cartpole": module, "source": []byte("int step();")} {
		if _, err := exam.New(name, data, ""); !errors.Is(err, brig.ErrInvalidRequest) {
			t.Errorf("%q: %v", name, err)
		}
	}
	if _, err := exam.New("large", append(module, make([]byte, 16<<20)...), ""); !errors.Is(err, brig.ErrTooLarge) {
		t.Errorf("a large module: %v", err)
	}
}
