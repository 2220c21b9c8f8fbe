//go:build linux

// Soak loads a daemon and a fleet with mixed runs, kills their parts in turn, and checks every answer.
// See docs/testing.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

var (
	runsFlag   = flag.Int("runs", 50_000, "answers to check, at least")
	roundsFlag = flag.Int("rounds", 3, "how often each part is killed")
	binFlag    = flag.String("bin", os.Getenv("BRIG_TEST_BIN"), "`directory` that holds brig (default: build it)")
)

const insideVariable = "BRIG_SOAK_INSIDE"

func main() {
	log.SetFlags(log.Ltime)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	switch binary := os.Getenv(insideVariable); {
	case flag.NArg() > 0 || *runsFlag < 100 || *roundsFlag < 1:
		err = errors.New("usage: soak [-runs 100 or more] [-rounds 1 or more] [-bin DIRECTORY]")
	case binary != "":
		err = run(ctx, binary)
	default:
		err = enclose(ctx)
	}
	if err != nil {
		log.Fatal("FAIL: ", err)
	}
}

// enclose runs the soak with cgroups, mounts and a temporary directory of its own, so that whatever turns
// up there is its doing.
func enclose(ctx context.Context) error {
	host := cgroup.Find("")
	defer host.Close()
	if os.Geteuid() != 0 || !host.CPU() {
		return fmt.Errorf("the soak needs root and cgroups: run it with sudo %s", host.Obstacle)
	}
	dir, err := os.MkdirTemp("", "brig-soak-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := errors.Join(os.Chmod(dir, 0o755), os.Mkdir(dir+"/tmp", 0o755)); err != nil {
		return err
	}
	binary := filepath.Join(*binFlag, "brig")
	if *binFlag == "" {
		binary = filepath.Join(dir, "brig")
		build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/brig-sandbox/brig/cmd/brig")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building brig: %w\n%s", err, out)
		}
	}
	if binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	group, err := host.New(cgroup.Limits{})
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), insideVariable+"="+binary, "TMPDIR="+dir+"/tmp", "BRIG_HOME="+dir+"/home", "BRIG_CONFIG=")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err = group.Start(cmd); err == nil {
		err = cmd.Wait()
	}
	group.Kill()
	return errors.Join(err, group.Remove())
}
