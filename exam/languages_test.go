package exam_test

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/grading/simulator"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// compile runs a compiler that takes -o, and returns the module's path.
func compile(t *testing.T, env []string, source string, argv ...string) string {
	module := filepath.Join(t.TempDir(), "probe.wasm")
	cmd := exec.Command(argv[0], append(argv[1:], "-o", module, source)...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return module
}

func buildGo(t *testing.T, mode string) string {
	return compile(t, []string{"GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0"}, "./testdata/languages/go", "go", "build", "-buildvcs=false", "-buildmode="+mode)
}

func buildRust(t *testing.T) string {
	root := os.Getenv("BRIG_TEST_RUST")
	if root == "" {
		testenv.Missing(t, "BRIG_TEST_RUST does not name a Rust for WASI: see .ci/setup/exam.sh")
	}
	libraries, _ := filepath.Glob(root + "/usr/lib/*-linux-gnu")
	if len(libraries) == 0 {
		t.Fatalf("%s holds no Rust", root)
	}
	return compile(t, []string{"LD_LIBRARY_PATH=" + libraries[0]}, "testdata/languages/probe.rs",
		root+"/usr/bin/rustc", "--target=wasm32-wasi", "--crate-type=cdylib", "-O", "-Cstrip=symbols", "-Clinker=wasm-ld-14", "-Clinker-flavor=wasm-ld")
}

func TestASimulatorMayUseItsStandardLibraryAndSeesNothingOfTheHost(t *testing.T) {
	runner := newRunner(t, "native")
	for name, module := range map[string]func(*testing.T) string{
		"C":          func(t *testing.T) string { return build(t, "testdata/languages/probe.c", "probe") },
		"Go library": func(t *testing.T) string { return buildGo(t, "c-shared") },
		"Go program": func(t *testing.T) string { return buildGo(t, "exe") },
		"Rust":       buildRust,
	} {
		t.Run(name, func(t *testing.T) {
			path := module(t)
			e, err := exam.Load(path)
			must(t, err)
			s := submit("bash", "while read -r _; do echo 2; done")
			s.Seed = "1"
			res := run(t, runner, e, s)
			wantFailure(t, res, 1, exam.FailedTask, "u was 2.0")
			var got [4]float64
			for i := range got {
				got[i] = math.Float64frombits(binary.LittleEndian.Uint64(res.Trajectory[8*i:]))
			}
			if key := sha256.Sum256([]byte("1")); got[0] != float64(rand.NewChaCha8(key).Uint64()>>11)/(1<<53) || int(got[2]) != 3600 || got[3] != 0 {
				t.Errorf("got %v, want the seed's first number, an hour's sleep since 1970, and nothing of the host", got)
			}

			if name == "Go program" {
				return // past its start it is the library, which is slow to compile
			}
			// Compiling takes most of the time, so the other episodes share one module in this process.
			compiled, err := simulator.Compile(read(t, path))
			must(t, err)
			for seed, same := range map[string]bool{"1": true, "2": false} {
				world := compiled.New()
				defer world.Close()
				_, now, err := world.Start(sha256.Sum256([]byte(seed)))
				must(t, err)
				if same && [4]float64(now.State) != got || !same && now.State[1] == got[1] {
					t.Errorf("seed %s gives %v, and seed 1 gave %v", seed, now.State, got)
				}
				if _, err = world.Step([]float64{-1}); err == nil {
					t.Fatal("a panic is not an error")
				}
				contains(t, err.Error(), "backwards")
			}
		})
	}
}
