package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/local"
)

var binFlag = flag.String("bin", os.Getenv("BRIG_TEST_BIN"), "`directory` that holds brig's commands (default: build them)")

// A bench is what a scenario works with. A failure in any of its methods ends the scenario.
type bench struct {
	ctx context.Context
	// n is the number of rounds.
	n int

	work     string
	cleanups []func()
	outcome  outcome
}

// newWorkspace makes the directory for everything that the scenarios write, and puts BRIG_HOME in it.
func newWorkspace() (string, error) {
	dir, err := os.MkdirTemp("", "brig-bench-")
	if err != nil {
		return "", err
	}
	for _, name := range []string{"BRIG_CONFIG", "BRIG_URL", "BRIG_TOKEN", "BRIG_PUBLIC_KEY"} {
		os.Unsetenv(name)
	}
	os.Setenv("BRIG_HOME", filepath.Join(dir, "home"))
	return dir, os.Chmod(dir, 0o755) // sandboxes run programs from it under other uids
}

type failure struct{ error }

// check ends the scenario on an error. Call it only on the scenario's own goroutine.
func (b *bench) check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func (b *bench) play(s scenario) (err error) {
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	return s.run(b)
}

// cleanup registers something to do when the scenario ends.
func (b *bench) cleanup(f func()) { b.cleanups = append(b.cleanups, f) }

// note adds a line to the report, such as what was left out and why.
func (b *bench) note(format string, args ...any) {
	b.outcome.Notes = append(b.outcome.Notes, fmt.Sprintf(format, args...))
}

// tempDir returns a new directory that anyone can read.
func (b *bench) tempDir() string {
	dir, err := os.MkdirTemp(b.work, "")
	b.check(err)
	b.check(os.Chmod(dir, 0o755))
	return dir
}

// file writes an executable file in a new directory, and returns its path.
func (b *bench) file(name string, content []byte) string {
	path := filepath.Join(b.tempDir(), name)
	b.check(os.WriteFile(path, content, 0o755))
	return path
}

// runner returns a library Runner with a configuration, which is closed when the scenario ends.
func (b *bench) runner(config string) brig.Runner {
	runner, err := local.New(local.WithConfigFile(b.file("config.toml", []byte(config))))
	b.check(err)
	b.cleanup(func() { runner.Close() })
	return runner
}

// binary returns the path of one of the project's commands, built as a release is.
func (b *bench) binary(name string) string {
	if *binFlag != "" {
		path, err := filepath.Abs(filepath.Join(*binFlag, name))
		b.check(err)
		return path
	}
	path := filepath.Join(b.work, "bin", name)
	if _, err := os.Stat(path); err != nil {
		build := exec.CommandContext(b.ctx, "go", "build", "-o", path, "github.com/brig-sandbox/brig/cmd/"+name)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			b.check(fmt.Errorf("building %s: %w\n%s", name, err, out))
		}
	}
	return path
}

// request is a contender that sends a request, which must succeed.
func (b *bench) request(name string, runner brig.Runner, req brig.Request) contender {
	return contender{name: name, run: func() error {
		_, err := b.expect(runner, req, brig.OK)
		return err
	}}
}

// expect runs a request, and makes an error of any other status.
func (b *bench) expect(runner brig.Runner, req brig.Request, status brig.Status) (*brig.Result, error) {
	res, err := runner.Run(b.ctx, req)
	if err == nil && res.Status != status {
		err = fmt.Errorf("the status is %s, not %s: %.500s", res.Status, status, res.Stderr)
	}
	return res, err
}
