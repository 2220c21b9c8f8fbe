package cli

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/cli/audit"
	"github.com/brig-sandbox/brig/receipt"
)

// summarize returns a line for each image, snapshot, connection and package in the receipts.
func summarize(found *audit.Findings) []string {
	var images, snapshots, connections, packages []string
	unlisted := 0
	for _, o := range found.Origins {
		snapshots = append(snapshots, fmt.Sprintf("snapshot    %s sha256:%s (%s)", o.ID, o.SHA256, o.Kept))
	}
	for _, r := range found.Records {
		if r.Sandbox != nil && r.Sandbox.Image != nil {
			images = append(images, fmt.Sprintf("image       %s %s", r.Sandbox.Image.Name, r.Sandbox.Image.Digest))
		}
		lists := []*receipt.Result{{Connections: r.Connections, Packages: r.Packages}}
		if r.Result != nil {
			lists = append(lists, r.Result)
		}
		for _, l := range lists {
			unlisted += l.Connections.Count - len(l.Connections.Items) + l.Packages.Count - len(l.Packages.Items)
			for _, c := range l.Connections.Items {
				connections = append(connections, "connection  "+describeConnection(c))
			}
			for _, p := range l.Packages.Items {
				outcome := "sha256:" + p.SHA256
				if p.Refused != "" {
					outcome = "refused (" + p.Refused + ")"
				}
				packages = append(packages, fmt.Sprintf("package     %s %s %s %s", p.Ecosystem, p.Name, p.Version, outcome))
			}
		}
	}
	once := func(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }
	lines := slices.Concat(once(images), snapshots, connections, once(packages))
	if unlisted > 0 {
		lines = append(lines, "and "+english.Plural(unlisted, "connection or package", "connections or packages")+" that only the results list")
	}
	return lines
}

func describeConnection(c brig.Connection) string {
	text := addressOf(c)
	if c.Host == "" {
		text = "others"
	}
	if c.Count > 1 {
		text += fmt.Sprintf(", %d times", c.Count)
	}
	if c.Refused == "" || c.Bytes > 0 {
		text += fmt.Sprintf(", %s, of which %s sent", units.Size(c.Bytes), units.Size(c.SentBytes))
	}
	if c.Refused != "" {
		text += ", refused (" + c.Refused + ")"
	}
	return text
}
