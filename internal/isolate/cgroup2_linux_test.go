//go:build amd64 || arm64

package isolate_test

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestOnCgroupV2(t *testing.T) {
	t.Parallel()
	install(t)
	dir := t.TempDir()
	put(t, dir+"/init", read(t, "testdata/cgroup2-init.sh"), root, 0o755)
	put(t, dir+"/probe", read(t, site.probe), root, 0o755)
	put(t, dir+"/isolate", read(t, site.plain), root, 0o755|os.ModeSetuid)
	console, err := testenv.Boot(t, runtime.GOARCH, dir, "CONFIG="+site.config)
	check(t, err)
	for name, want := range map[string]string{
		"service":            "root:/sys/fs/cgroup",
		"configured":         "root:/sys/fs/cgroup/boxes",
		"no-keeper":          "root:/sys/fs/cgroup",
		"container":          "Warning: cg-sampled:1",
		"prepared-container": "root:/sys/fs/cgroup",
	} {
		_, line, _ := strings.Cut("\n"+console, "\n"+name+" ")
		line, _, _ = strings.Cut(" "+line, "\n")
		for word := range strings.FieldsSeq(want + " status:SG exitsig:9 cg-oom-killed:1 groups:") {
			if !strings.Contains(line, " "+word+" ") || strings.Contains(line, "sampl") != (name == "container") {
				t.Fatalf("%s: want %q, and sampling only in the container:\n%s", name, word, console)
			}
		}
	}
}
