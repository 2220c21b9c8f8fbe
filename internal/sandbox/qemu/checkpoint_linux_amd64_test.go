package qemu_test

import (
	"testing"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/qemu"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func direct(t *testing.T) provider.Provider {
	prepared(t)
	root, err := image.Root("", walltest.Shared("root"))
	testenv.Check(t, err)
	p := qemu.New(qemu.Config{Accel: qemu.Emulated, Kernel: kernel(t), Root: root})
	t.Cleanup(func() { testenv.Check(t, p.Close()) })
	return p
}

func TestForksKeepMemory(t *testing.T)           { walltest.ForksKeepMemory(t, direct(t)) }
func TestForksHaveTheirOwnNetwork(t *testing.T)  { walltest.ForksHaveTheirOwnNetwork(t, direct(t)) }
func TestOthersCannotRestore(t *testing.T)       { walltest.OthersCannotRestore(t, direct(t)) }
func TestFailedCheckpointsDoNoHarm(t *testing.T) { walltest.FailedCheckpointsDoNoHarm(t, direct(t)) }
