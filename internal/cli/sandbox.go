package cli

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/egress/network"
	"github.com/brig-sandbox/brig/internal/engine"
)

// allowNetwork is the network that --allow defines. Its name never varies, so a paused session finds it again.
const allowNetwork = "command-line"

// sandboxFlags say what a sandbox starts on, and what it reaches.
type sandboxFlags struct {
	networks, allow       []string
	image, user, snapshot string
	writable              bool
	workspace             workspaceFlags
}

func (f *sandboxFlags) bind(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.networks, "network", nil, "let the code use the network `NAME`; \"packages\" lets it install (repeatable)")
	f.bindAllow(flags)
	flags.StringVar(&f.image, "image", "", "take the root from the image `NAME` (default: the provider's own)")
	flags.BoolVar(&f.writable, "writable", false, "let the whole root take writes, in a private layer")
	flags.StringVar(&f.user, "user", "", "run the code as `USER`, such as root, in a writable sandbox")
	flags.StringVar(&f.snapshot, "snapshot", "", "start from the snapshot `ID`")
	f.workspace.bind(flags)
}

func (f *sandboxFlags) bindAllow(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.allow, "allow", nil, "let the code reach `HOST[:PORT]`; add =ADDRESS for a private address (repeatable; not with --url)")
}

// prepare checks the flags, and defines the network of --allow. Call it before there is a runner.
func (a *app) prepare(cmd *cobra.Command, f *sandboxFlags, where *runnerFlags) error {
	// An unset shell variable would otherwise start the code on something else than was meant.
	for _, name := range []string{"image", "user", "snapshot", "workspace", "changes", "key", "conversation"} {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return misuse(cmd, "--%s is empty: give a name, or leave it out", name)
		}
	}
	switch {
	case f.snapshot != "" && f.workspace.dir != "":
		return misuse(cmd, "--snapshot and --workspace both say what /box holds: use one")
	case f.user != "" && !f.writable && f.snapshot == "":
		return misuse(cmd, "--user applies only in a writable sandbox: add --writable")
	case len(f.allow) > 0 && where.daemon() != "":
		return fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "--allow works only here: a daemon's operator chooses what its code may reach"),
			"list the hosts under [networks.NAME] in the daemon's configuration, and pass --network NAME")
	case len(f.allow) > 0:
		f.networks = append(f.networks, allowNetwork)
		a.adjust = append(a.adjust, func(c *engine.Config) error { return addAllowed(&c.Networks, f.allow) })
	}
	return f.workspace.check(cmd)
}

func addAllowed(networks *network.Set, entries []string) error {
	d := network.Definition{Name: allowNetwork, Addresses: map[string]string{}}
	for _, entry := range entries {
		rule, address, pinned := strings.Cut(strings.TrimSpace(entry), "=")
		if d.Allow = append(d.Allow, rule); !pinned {
			continue
		}
		host, _, _ := strings.Cut(strings.ToLower(rule), ":")
		if earlier, twice := d.Addresses[host]; twice && earlier != address {
			return fault.Refuse(brig.ErrInvalidRequest, "--allow gives %.80q two addresses: a name has one, on all its ports", host)
		}
		d.Addresses[host] = address
	}
	if err := networks.Add(d); err != nil {
		return fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "--allow: %s", strings.TrimPrefix(err.Error(), "allow: ")),
			"write example.com, '*.example.com:8443' or db.internal:5432=10.0.0.7")
	}
	return nil
}

// notesOn returns what brig has to say of a result, beside its status.
func notesOn(res *brig.Result) (notes []string) {
	var refused []string
	total := 0
	for _, c := range res.Connections {
		if c.Refused == "" {
			continue
		}
		total += max(c.Count, 1)
		if entry := fmt.Sprintf("%.100s (%s)", addressOf(c), c.Refused); c.Host != "" && !slices.Contains(refused, entry) {
			refused = append(refused, entry)
		}
	}
	if total > 0 {
		notes = append(notes, fmt.Sprintf("refused %s: %s", english.Plural(total, "connection", ""), firstFew(refused)))
	}
	if res.Hint != "" {
		notes = append(notes, res.Hint)
	}
	example := map[brig.Status]string{
		brig.CPULimit: "--cpu 2m --wall 5m", brig.WallLimit: "--wall 5m --cpu 2m", brig.MemoryLimit: "--memory 2GiB", brig.DiskLimit: "--disk 2GiB",
	}[res.Status]
	if example != "" && len(res.Packages) > 0 {
		example = "--cpu 2m --wall 5m --memory 2GiB --disk 1GiB, since installing counts against them"
	}
	if example != "" {
		notes = append(notes, "flags raise the limits, as in "+example)
	}
	for i := range notes {
		notes[i] = oneLine(notes[i])
	}
	return notes
}

func addressOf(c brig.Connection) string {
	if c.Port == 0 {
		return c.Host
	}
	return net.JoinHostPort(c.Host, fmt.Sprint(c.Port))
}

// oneLine keeps a text that the code chose from passing for a line of brig's own.
func oneLine(text string) string { return strings.ReplaceAll(text, "\n", `\n`) }

func firstFew(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
