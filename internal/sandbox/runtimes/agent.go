package runtimes

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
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

// FindAgent returns a program that is brig's agent in any Linux root of an architecture. That is the file
// that BRIG_GUEST names, by default brig-guest beside this program. A static brig can stand in for the default.
func FindAgent(arch string) (string, error) {
	self, err := os.Executable()
	named := os.Getenv("BRIG_GUEST")
	switch agent := cmp.Or(named, filepath.Join(filepath.Dir(self), "brig-guest")); {
	case runsAnywhere(agent, arch):
		return filepath.Abs(agent)
	case named == "" && err == nil && runtime.GOOS == "linux" && runsAnywhere(self, arch): // the BSDs have ELF programs too
		return self, nil
	default:
		return "", fmt.Errorf("%s is not a static program for linux/%s: put a release's there, or build it with "+
			`"CGO_ENABLED=0 GOOS=linux GOARCH=%[2]s go build -o %[1]s ./cmd/brig-guest"`, agent, arch)
	}
}
