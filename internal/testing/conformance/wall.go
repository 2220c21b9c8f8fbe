package conformance

import (
	"crypto/rand"
	"maps"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
)

// hostVariable is in the environment of the tests, and of any brig that they start.
const hostVariable = "BRIG_CONFORMANCE_HOST_ONLY"

var wallCases = []Case{
	{Name: "wall/host-files-and-variables", Run: hostFilesAndVariables},
	{Name: "wall/no-host-api", Run: noHostAPI},
	{Name: "wall/confinement", Needs: Linux, Run: confinement},
	{Name: "wall/host-sockets", Needs: Linux, Run: hostSockets},
	{Name: "wall/nothing-shared", Run: nothingShared},
}

func hostFilesAndVariables(t *T) {
	req := t.Either(Program("look_around.py"), Program("look_around.js"))
	req.Files, req.Env = []brig.File{{Path: "own.txt", Text: "own"}}, map[string]string{"GIVEN": "1"}
	canary := t.canary()
	req.Args = []string{"own.txt", canary, "../.." + canary, "/proc/1/root" + canary}
	var seen struct{ Files, Variables []string }
	t.Decode(req, &seen)
	t.Equal("files read", seen.Files, []string{"own"})
	if slices.Contains(seen.Variables, hostVariable) || !slices.Contains(seen.Variables, "GIVEN") {
		t.Errorf("want GIVEN and none of the host's variables, got %v", seen.Variables)
	}
}

// noHostAPI holds for the process tier, whose only wall is what the engine leaves out. With Linux inside,
// JavaScript may be Node, and the other cases apply.
func noHostAPI(t *T) {
	if t.Has(Linux) {
		t.Prints(JavaScript("console.log(`${6 * 7}`)"), "42\n")
	} else {
		t.Prints(JavaScript(Program("modules.js")), "fs\n")
	}
}

func confinement(t *T) {
	t.leakDescriptor(t.canary())
	req := Python(Program("confinement.py"))
	var seen struct {
		Descriptors  []int
		IDs          []int
		Capabilities map[string]uint64
		NoNewPrivs   int
		Terminal     bool
		Writable     []string
		Devices      []string
		Calls        map[string]string
	}
	t.Decode(req, &seen)
	t.Equal("descriptors", seen.Descriptors, []int{0, 1, 2})
	if slices.Contains(seen.IDs, 0) {
		t.Errorf("root is among the user and group ids %v", seen.IDs)
	}
	t.Equal("capabilities", seen.Capabilities, map[string]uint64{"CapInh": 0, "CapPrm": 0, "CapEff": 0, "CapBnd": 0})
	t.Equal("no_new_privs", seen.NoNewPrivs, 1)
	t.Equal("has a terminal", seen.Terminal, false)
	t.Equal("writable directories", seen.Writable, []string{"/box", "/tmp", "/dev/shm"})
	t.Equal("disks and kernel devices", seen.Devices, []string{})

	// Each call has invalid arguments. The kernel would say so; a filter answers before it.
	t.Equal("an allowed call", seen.Calls["close"], "EBADF")
	onHostKernel := t.Target.Tier == brig.TierContainer && t.Target.Provider != "qemu"
	for _, call := range slices.Sorted(maps.Keys(seen.Calls)) {
		if answer := seen.Calls[call]; onHostKernel && call != "close" && answer != "EPERM" && answer != "ENOSYS" {
			t.Errorf("%s reached the host's kernel, which said %s", call, answer)
		}
	}
}

func hostSockets(t *T) {
	req := Python(Program("dial.py"))
	addresses := map[string]string{"tcp": "127.0.0.1:0"}
	name := "brig-" + rand.Text()
	if runtime.GOOS == "linux" {
		addresses["unix"] = "@" + name
	}
	for network, address := range addresses {
		listener, err := net.Listen(network, address)
		t.Check(err)
		defer listener.Close()
		conn, err := net.Dial(network, listener.Addr().String())
		t.Check(err)
		conn.Close()
		if tcp, ok := listener.Addr().(*net.TCPAddr); ok {
			req.Args = []string{strconv.Itoa(tcp.Port), name}
		}
	}
	t.Prints(req, "host tcp False\nhost unix False\nown tcp True\nown unix True\n")
}

// nothingShared looks for one run's markers while it runs and after it has ended.
func nothingShared(t *T) {
	name := "marker-" + rand.Text()
	look := t.Either(Program("markers.py"), Program("markers.js"))
	look.Args = []string{name, "look"}
	leave := look
	leave.Args = []string{name, "leave"}

	first := t.Begin(leave)
	first.Await("\n")
	during := t.Want(look, brig.OK).Stdout
	first.Cancel()
	_, _ = first.Wait()
	after := t.Want(look, brig.OK).Stdout

	randoms := map[string]bool{}
	for i, line := range []string{first.Stdout.String(), during, after} {
		random, found, _ := strings.Cut(strings.TrimSpace(line), " ")
		randoms[random] = true
		t.Equal("markers found by run "+strconv.Itoa(i), found, []string{"all", "none", "none"}[i])
	}
	t.Equal("different random numbers", len(randoms), 3)
}
