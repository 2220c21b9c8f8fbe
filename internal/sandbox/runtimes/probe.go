package runtimes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	// StartTime is how long a runtime may take to bring up a sandbox, on a machine under load.
	StartTime = 2 * time.Minute
	// Patience is how long an agent behind such a runtime may take over an answer.
	Patience = 20 * time.Second
)

// ProbeSpec has the default limits, so that what a probe prepares serves most requests.
var ProbeSpec = provider.Spec{Limits: brig.Limits{
	MemoryBytes: 512 << 20, Processes: 256, DiskBytes: 256 << 20, StackBytes: 8 << 20, OpenFiles: min(1024, budget.MostOpenFiles()),
}}

// Look runs brig's own probe in a box, and looks for programs in dirs and the usual places. It fails unless
// the command is as unprivileged and as cut off as every tier promises.
func Look(ctx context.Context, box provider.Box, dirs, programs []string) (boot.Report, error) {
	r, err := LookAtUser(ctx, box, dirs, programs)
	if err == nil && len(r.Interfaces) > 0 {
		err = fmt.Errorf("the probe found the network interfaces %q", r.Interfaces)
	}
	return r, err
}

// LookAtUser is Look for a box whose network is cut off from outside, and so may have interfaces.
func LookAtUser(ctx context.Context, box provider.Box, dirs, programs []string) (boot.Report, error) {
	r, err := look(ctx, box, "", dirs, programs)
	if err == nil && (r.UID != provider.UID || r.Capabilities != 0 || !r.NoNewPrivs) {
		err = fmt.Errorf("the probe ran with uid %d, capabilities %#x and no_new_privs %t", r.UID, r.Capabilities, r.NoNewPrivs)
	}
	return r, err
}

func look(ctx context.Context, box provider.Box, user string, dirs, programs []string) (r boot.Report, err error) {
	stdout, stderr := &bounded{}, &Tail{}
	process, err := box.Start(ctx, provider.Command{
		Argv: append([]string{boot.ProbeRole}, programs...), Builtin: true, User: user, Stdout: stdout, Stderr: stderr, Wall: StartTime,
		Env: []string{"PATH=" + strings.Join(append(slices.Clip(dirs), provider.Path), ":")},
	})
	if err != nil {
		return r, err
	}
	defer context.AfterFunc(ctx, process.Kill)()
	exit, err := process.Wait()
	switch {
	case err != nil:
		return r, err
	case exit.Code != 0 || exit.Signal != 0 || json.Unmarshal(stdout.text.Bytes(), &r) != nil:
		return r, fmt.Errorf("the probe failed (exit %d, signal %d): %w", exit.Code, exit.Signal, stderr.Err("it"))
	case r.StatBroken:
		return r, errors.New(`ls and stat fail under this runsc: install a newer one (on Debian 12, enable the backports and run "apt-get install runsc/bookworm-backports")`)
	}
	return r, nil
}

type bounded struct{ text bytes.Buffer }

func (b *bounded) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > 1<<20 {
		return 0, errors.New("too much output")
	}
	return b.text.Write(p)
}

// Evidence starts a tier's evidence with what Look established.
func Evidence(tier brig.Tier, r boot.Report) provider.Evidence {
	e := provider.Evidence{Tier: tier, Facts: map[string]string{
		"kernel": r.Kernel, "network": "loopback only", "user": strconv.Itoa(r.UID) + ", no capabilities, no_new_privs",
	}}
	if r.Log != "" {
		e.Facts["kernel_log"] = r.Log
	}
	return e
}

// Among finds a language among the programs of a root, by their names.
func Among(ctx context.Context, l *language.Language, root string, programs map[string]string) (*language.Toolchain, error) {
	return l.InRoot(ctx, root, func(_ context.Context, name string) (string, error) {
		if programs[name] == "" {
			return "", fs.ErrNotExist
		}
		return programs[name], nil
	})
}
