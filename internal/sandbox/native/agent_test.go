//go:build linux

package native_test

import (
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

const onlyNative = `providers = ["native"]`

func TestCodeThatKillsItsAgentHasAResult(t *testing.T) {
	session, err := walltest.Runner(t, onlyNative).OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	defer session.Close(t.Context())
	for _, req := range []brig.Request{
		conformance.Bash("kill -KILL $PPID; sleep 99"),
		conformance.Python("import os, time; os.kill(os.getppid(), 9); time.sleep(99)"),
	} {
		req.Collect = []string{"*"}
		if res, err := session.Run(t.Context(), req); err != nil || res.Status != brig.Signaled || res.Signal != 9 {
			t.Errorf("%s: want a result with signal 9, got %+v, %v", req.Language, res, err)
		}
		if res, err := session.Run(t.Context(), conformance.Python("6 * 7")); err != nil || res.Value != "42" || !res.Fresh {
			t.Errorf("after %s: want a fresh sandbox, got %+v, %v", req.Language, res, err)
		}
	}
}

func TestInputIsNotTheCodesMemory(t *testing.T) {
	testenv.Root(t)
	walltest.InputIsNotTheCodesMemory(t, walltest.Runner(t, onlyNative))
}
