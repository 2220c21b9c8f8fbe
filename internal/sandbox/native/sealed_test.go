//go:build linux

package native_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// agentsBeneath returns the directories in /proc of the agents that descend from a process.
func agentsBeneath(process string) (agents []string) {
	if argv, _ := os.ReadFile(process + "/cmdline"); strings.HasPrefix(string(argv), guest.Role+"\x00") {
		agents = append(agents, process)
	}
	lists, _ := filepath.Glob(process + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			agents = append(agents, agentsBeneath("/proc/"+child)...)
		}
	}
	return agents
}

func TestTheAgentRunsFromASealedCopy(t *testing.T) {
	testenv.Root(t)
	runner := conformance.Local(t, `providers = ["native"]`)
	defer runner.Close()
	session, err := runner.OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	_, err = session.Run(t.Context(), brig.Request{Argv: []string{"true"}})
	check(t, err)

	sealed := func(process string) bool {
		exe, err := os.Open(process + "/exe")
		check(t, err)
		defer exe.Close()
		const unchangeable = unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK | unix.F_SEAL_SEAL
		seals, err := unix.FcntlInt(exe.Fd(), unix.F_GET_SEALS, 0)
		return err == nil && seals&unchangeable == unchangeable
	}
	if agents := agentsBeneath("/proc/self"); len(agents) == 0 || !sealed(agents[0]) || sealed("/proc/self") {
		t.Errorf("want an agent whose executable is sealed, unlike this program's; the agents are %v", agents)
	}
}
