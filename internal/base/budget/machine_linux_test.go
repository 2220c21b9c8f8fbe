package budget

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAContainersLimitIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		membership string
		files      map[string]string
	}{
		"a pod above the cgroup, v2": {"0::/pod/brig\n", map[string]string{
			"pod/brig/memory.max": "max\n", "pod/memory.max": "1000\n", "pod/memory.current": "900\n",
			"pod/memory.stat": "anon 1\ninactive_file 300\nactive_file 200\nslab_reclaimable 100\n",
		}},
		"a container that sees only its own, v1": {"5:cpu:/docker/1\n4:memory:/docker/1\n0::/\n", map[string]string{
			"memory/memory.limit_in_bytes": "1000\n", "memory/memory.stat": "rss 1\ntotal_cache 700\ntotal_rss 200\ntotal_rss_huge 7\ntotal_shmem 100\n",
		}},
	} {
		top := t.TempDir()
		for file, text := range c.files {
			_ = os.MkdirAll(filepath.Dir(filepath.Join(top, file)), 0o700)
			_ = os.WriteFile(filepath.Join(top, file), []byte(text), 0o600)
		}
		if found := bounds(top, c.membership, 5000); len(found) != 1 || found[0].limit != 1000 || found[0].used() != 300 {
			t.Errorf("%s: found %+v", name, found)
		}
		if found := bounds(top, c.membership, 999); found != nil {
			t.Errorf("%s: a limit above the host's memory counted", name)
		}
	}
}
