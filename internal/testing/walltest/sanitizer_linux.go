package walltest

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// overflows writes past its array only when it has an argument.
const overflows = `#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) { int *a = malloc(sizeof *a); a[argc - 1] = 42; printf("%d\n", *a); free(a); }`

// RunsSanitizedPrograms requires AddressSanitizer to pass a correct program, and to catch a faulty one.
func RunsSanitizedPrograms(t *testing.T, runner brig.Runner) {
	t.Helper()
	name := t.TempDir() + "/a"
	build := exec.Command(testenv.Tool(t, "gcc", "apt install gcc"), "-fsanitize=address", "-static-libasan", "-s", "-xc", "-o", name, "-")
	build.Stdin = strings.NewReader(overflows)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	program, err := os.ReadFile(name)
	testenv.Check(t, err)
	req := brig.Request{Argv: []string{"./a"}, Files: []brig.File{{Path: "a", Bytes: program, Executable: true}}}
	Prints(t, runner, req, "42\n")
	req.Argv, req.Limits = []string{"./a", "fault"}, brig.Limits{CPU: 2 * time.Minute, Wall: 2 * time.Minute}
	res, err := runner.Run(t.Context(), req)
	testenv.Check(t, err)
	if res.Status != brig.Failed || !strings.Contains(res.Stderr, "heap-buffer-overflow") {
		t.Errorf("want the sanitizer's report, got %s", conformance.Describe(res))
	}
}
