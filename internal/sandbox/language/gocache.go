package language

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig/internal/base/home"
)

// linkGoCache gives a build a cache of its own, filled with links into the shared, read-only one.
const linkGoCache = `mkdir "$GOCACHE" && cp -Rs "$0"/?? "$GOCACHE" 2>/dev/null; exec "$@"`

// warming lets one build at a time add to the shared cache.
var warming = make(chan struct{}, 1)

// warmGo compiles, once and on the host, the standard packages that the code names. The go command is given
// only names from its own list, and never the code, so no run can put anything in the shared cache.
// Where the cache cannot be kept, the build is merely slow.
func (t *Toolchain) warmGo(ctx context.Context, code string, b *Build) error {
	dir, err := t.Language.set.home.Cache("go", digest(t.version, b.Env))
	if err == nil {
		err = goCache{dir, t.Command, b.Env}.warm(ctx, code)
	}
	if err == nil {
		shared := filepath.Join(dir, "build")
		b.Argv, b.Mounts = slices.Concat([]string{"/bin/sh", "-c", linkGoCache, shared}, b.Argv), append(slices.Clip(b.Mounts), shared)
	}
	return context.Cause(ctx)
}

// A goCache is a directory with go's cache in build, the standard packages in std, and those compiled in warm.
type goCache struct {
	dir, command string
	env          map[string]string
}

func (c goCache) warm(ctx context.Context, code string) error {
	if len(c.missing(code)) == 0 {
		return nil
	}
	select {
	case warming <- struct{}{}:
		defer func() { <-warming }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if len(c.read("std")) == 0 {
		std, err := c.run(ctx, "list", "std")
		if err == nil {
			err = home.WriteFile(filepath.Join(c.dir, "std"), std)
		}
		if err != nil {
			return err
		}
	}
	missing := c.missing(code)
	if len(missing) == 0 {
		return nil
	}
	if _, err := c.run(ctx, append([]string{"build"}, missing...)...); err != nil {
		return err
	}
	return home.WriteFile(filepath.Join(c.dir, "warm"), []byte(strings.Join(append(c.read("warm"), missing...), "\n")))
}

// missing lists the standard packages that appear in quotes in the code and have not been compiled.
func (c goCache) missing(code string) []string {
	cold := map[string]bool{"runtime": true}
	for _, name := range c.read("std") {
		cold[name] = !strings.Contains(name, "internal") && !strings.HasPrefix(name, "vendor/")
	}
	for _, name := range c.read("warm") {
		cold[name] = false
	}
	var names []string
	for name := range strings.SplitSeq(`runtime"`+code, `"`) {
		if cold[name] {
			names, cold[name] = append(names, name), false
		}
	}
	return names
}

func (c goCache) read(name string) []string {
	data, _ := os.ReadFile(filepath.Join(c.dir, name))
	return strings.Fields(string(data))
}

func (c goCache) run(ctx context.Context, args ...string) ([]byte, error) {
	shared := filepath.Join(c.dir, "build")
	// Go drops entries that look unused, as all of these do, unless it has trimmed the cache lately.
	if err := home.WriteFile(filepath.Join(shared, "trim.txt"), strconv.AppendInt(nil, time.Now().Unix(), 10)); err != nil {
		return nil, err
	}
	// A sandbox reads the cache as another user.
	if err := os.Chmod(shared, 0o755); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", slices.Concat([]string{"-c", `umask 022; exec "$0" "$@"`, c.command}, args)...)
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	for name, value := range c.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, "GOCACHE="+shared, "GOPATH="+filepath.Join(c.dir, "path"), "GOTMPDIR="+c.dir, "GO111MODULE=off")
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", args[0], err)
	}
	return out, nil
}
