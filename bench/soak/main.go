//go:build linux

// Soak loads daemons and a fleet with every kind of work, inflicts faults on them, and checks every answer.
// See docs/testing.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

var (
	runsFlag   = flag.Int("runs", 50_000, "answers to check, at least")
	roundsFlag = flag.Int("rounds", 3, "how often each fault happens, at least")
	everyFlag  = flag.Duration("every", time.Minute, "how often a round of faults begins")
	forFlag    = flag.Duration("for", 0, "go on to the last checks after this long, as an interrupt does (default: no limit)")
	onlyFlag   = flag.String("only", "", "inflict only the faults with this `text` in their names")
	binFlag    = flag.String("bin", os.Getenv("BRIG_TEST_BIN"), "`directory` that holds brig and brig-guest (default: build them)")
)

const insideVariable = "BRIG_SOAK_INSIDE"

func main() {
	log.SetFlags(log.Ltime)
	flag.Parse()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	var err error
	switch dir := os.Getenv(insideVariable); {
	case flag.NArg() > 0 || *runsFlag < 100 || *roundsFlag < 1:
		err = errors.New("usage: soak [-runs 100 or more] [-rounds 1 or more] [-every TIME] [-for TIME] [-only TEXT] [-bin DIRECTORY]")
	case dir != "":
		err = run(dir, signals)
	default:
		err = enclose(signals)
	}
	if err != nil {
		log.Fatal("FAIL: ", err)
	}
}

// enclose runs the soak with cgroups, mounts, a network and a temporary directory of its own, so that whatever
// turns up there is its doing, and its faults reach nothing else.
func enclose(signals <-chan os.Signal) error {
	host := cgroup.Find("")
	defer host.Close()
	if os.Geteuid() != 0 || !host.CPU() || !host.Memory() {
		return fmt.Errorf("the soak needs root and cgroups: run it with sudo %s", host.Obstacle)
	}
	dir, err := os.MkdirTemp("", "brig-soak-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := errors.Join(os.Chmod(dir, 0o755), os.Mkdir(dir+"/tmp", 0o755), os.Chmod(dir+"/tmp", 0o777|os.ModeSticky)); err != nil {
		return err
	}
	// The copies are where an ordinary user can reach it.
	obtain := exec.Command("install", filepath.Join(*binFlag, "brig"), filepath.Join(*binFlag, "brig-guest"), dir)
	if *binFlag == "" {
		obtain = exec.Command("go", "build", "-o", dir, "github.com/brig-sandbox/brig/cmd/...")
		obtain.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if out, err := obtain.CombinedOutput(); err != nil {
		return fmt.Errorf("obtaining brig: %w\n%s", err, out)
	}
	group, err := host.New(cgroup.Limits{})
	if err != nil {
		return err
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), insideVariable+"="+dir, "TMPDIR="+dir+"/tmp", "BRIG_HOME="+dir+"/home", "BRIG_CONFIG=")
	// In a session of their own, the servers get no Ctrl-C from the terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Setsid: true}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err = group.Start(cmd); err == nil {
		go func() {
			for s := range signals {
				_ = cmd.Process.Signal(s)
			}
		}()
		err = cmd.Wait()
	}
	group.Kill()
	return errors.Join(err, group.Remove())
}
