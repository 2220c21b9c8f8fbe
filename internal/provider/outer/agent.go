package outer

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/home"
	"github.com/brig-sandbox/brig/internal/version"
)

const (
	module    = "github.com/brig-sandbox/brig"
	agentName = "brig-guest"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// runsAnywhere reports whether a file is a Linux program for arch that needs no C library.
func runsAnywhere(name, arch string) bool {
	f, err := elf.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	return f.Machine == machines[arch] && !slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

func builtAgent(h home.Home, arch string) (string, error) {
	return h.Cache("guest", strings.Trim(version.String(), "()"), arch, agentName)
}

// FindAgent returns a program that is brig's agent in any Linux root of an architecture: the one that
// BRIG_GUEST names, brig-guest beside this program, this program if it is static, or what BuildAgent made.
// The provider's name goes into the hint.
func FindAgent(h home.Home, arch, provider string) (string, error) {
	if name := os.Getenv("BRIG_GUEST"); name != "" {
		if !runsAnywhere(name, arch) {
			return "", fmt.Errorf("BRIG_GUEST names %s, which is not a static program for linux/%s", name, arch)
		}
		return filepath.Abs(name)
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	built, _ := builtAgent(h, arch)
	candidates := []string{filepath.Join(filepath.Dir(self), agentName), self, built}
	if runtime.GOOS != "linux" { // the BSDs have ELF programs too
		candidates = []string{candidates[0], built}
	}
	for _, name := range candidates {
		if runsAnywhere(name, arch) {
			return name, nil
		}
	}
	return "", fmt.Errorf("there is no %s for linux/%s: run \"brig setup %s\"", agentName, arch, provider)
}

// BuildAgent sees to it that FindAgent succeeds. It builds with the Go toolchain: from the source that this
// brig was built from, or else from its version, or else from the checkout that it is run in.
func BuildAgent(ctx context.Context, h home.Home, arch string, progress io.Writer) error {
	target, err := builtAgent(h, arch)
	if err != nil {
		return err
	}
	if found, err := FindAgent(h, arch, ""); os.Getenv("BRIG_GUEST") != "" || err == nil && found != target {
		return err
	}
	fmt.Fprintf(progress, "building %s for linux/%s\n", agentName, arch)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(target), ".build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	run := func(dir string, args ...string) error {
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("go %s: %w: %s", args[0], err, bytes.TrimSpace(out))
		}
		return nil
	}
	const command = module + "/cmd/" + agentName
	dir := sourceDir()
	if dir == "" && fromProxy() {
		dir = work
		err = errors.Join(run(dir, "mod", "init", "agent"), run(dir, "get", command+"@"+version.String()))
	}
	if err == nil {
		err = run(dir, "build", "-ldflags=-s -w", "-o", filepath.Join(work, agentName), command)
	}
	if err != nil {
		return fmt.Errorf("building %s needs Go and brig's source: run this in a checkout, or put a release's %[1]s beside brig: %w", agentName, err)
	}
	return os.Rename(filepath.Join(work, agentName), target)
}

// sourceDir returns the directory that this program was built from, if it recorded one that is still there.
func sourceDir() string {
	_, file, _, _ := runtime.Caller(0)
	dir := filepath.Join(file, "..", "..", "..", "..")
	if _, err := os.Stat(filepath.Join(dir, "cmd", agentName)); err != nil || !filepath.IsAbs(dir) {
		return ""
	}
	return dir
}

// fromProxy reports whether this brig's version is one that can be downloaded.
func fromProxy() bool {
	return strings.HasPrefix(version.String(), "v") && !strings.HasSuffix(version.String(), "+dirty")
}
