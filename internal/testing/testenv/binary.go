package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var binaries struct {
	sync.Mutex
	dir   string
	built map[string]bool
}

// Main runs a package's tests with a BRIG_HOME of their own, and removes it and what Binary built.
// Call it from TestMain.
func Main(m *testing.M) {
	os.Exit(run(m))
}

func run(m *testing.M) int {
	dir, err := os.MkdirTemp("", "brig-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	// Tests that drop to an ordinary user run the binaries too.
	if err := os.Chmod(dir, 0o755); err != nil {
		panic(err)
	}
	binaries.dir, binaries.built = dir, map[string]bool{}
	for _, name := range []string{"BRIG_CONFIG", "BRIG_URL", "BRIG_TOKEN", "BRIG_PUBLIC_KEY"} {
		os.Unsetenv(name)
	}
	os.Setenv("BRIG_HOME", filepath.Join(dir, "home"))
	os.Setenv("DOCKER_HOST", "unix://"+filepath.Join(dir, "none.sock")) // no test may reach the machine's own engine
	return m.Run()
}

// Binary returns the path of one of the project's commands, such as "brig", built without cgo.
// BRIG_TEST_BIN names a directory where they are already built.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if dir := os.Getenv("BRIG_TEST_BIN"); dir != "" {
		return filepath.Join(dir, name)
	}
	binaries.Lock()
	defer binaries.Unlock()
	if binaries.dir == "" {
		t.Fatal("call testenv.Main from TestMain")
	}
	path := filepath.Join(binaries.dir, name)
	if !binaries.built[name] {
		build := exec.Command("go", "build", "-o", path, "github.com/brig-sandbox/brig/cmd/"+name)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("building %s: %v\n%s", name, err, out)
		}
		binaries.built[name] = true
	}
	return path
}
