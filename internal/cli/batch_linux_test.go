package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestBatchLinesWaitForDescriptors(t *testing.T) {
	t.Parallel()
	const lines = 120
	dir := t.TempDir()
	var in strings.Builder
	for i := range lines {
		fmt.Fprintf(&in, `{"id":%d,"request":{"argv":["sleep","0.5"],"limits":{"wall_ms":60000}}}`+"\n", i)
	}
	cmd := exec.Command("sh", "-c", `ulimit -n 1024 && exec "$0" batch - --out out --jobs 100 --provider native`, testenv.Binary(t, "brig"))
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(in.String())
	said, err := cmd.CombinedOutput()
	out, _ := os.ReadFile(filepath.Join(dir, "out"))
	if ok := strings.Count(string(out), `"status":"ok"`); err != nil || ok != lines {
		t.Errorf("%d of %d lines are ok: %v\n%s", ok, lines, err, said)
	}
}
