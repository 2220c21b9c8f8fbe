package provider

import (
	"net"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/egress/broker/clients"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// A Spec is what is fixed when a box starts. Boxes of equal specs are alike, so it is also the key of a pool.
type Spec struct {
	// Root is the file system that the code sees. Nil stands for the provider's own.
	Root *image.Image
	// Writable puts a private layer over the whole root, which then holds /box and /tmp too, and lets a Command
	// name its User. Only such a box has the next two.
	Writable bool
	// Layers are directories in the format of package layer, to go between the root and the private layer.
	Layers Paths
	// Workspace is a directory of the host to lie beneath /box. Start's error may then wrap ErrCopyWorkspace.
	Workspace string
	// Limits has its defaults filled in. The box applies all but the times and the output limits.
	Limits brig.Limits
	// StdinBytes is the size of a large Command.StdinFile, if that is known. A box whose files are in its memory
	// makes so much more room.
	StdinBytes int64
	// Mounts are the host paths that the toolchains need, to appear read-only at the same paths.
	Mounts Paths
	// Kept asks for a box that runs many commands, also at once.
	// Any other box runs one command, and everything in it dies with that command.
	Kept bool
	// Agent asks a provider with Linux inside for a box that has Command.Channel and Command.Terminal, and is an Exporter.
	Agent bool
	// Grants is nil where there are none.
	Grants *Grants
	// Network is nil where the code has only its own loopback.
	Network *Network
	// Restore, if set, resumes a checkpoint in place of starting an empty box.
	Restore Restore
}

// Paths is a list of paths that can be compared.
type Paths string

// PathsOf returns the list.
func PathsOf(paths []string) Paths { return Paths(strings.Join(paths, "\x00")) }

// List undoes PathsOf.
func (p Paths) List() []string {
	return strings.FieldsFunc(string(p), func(r rune) bool { return r == 0 })
}

// Grants are reachable in a box, the i'th at GrantURL(i).
type Grants struct {
	Names []string
	// Serve answers HTTP on a connection that the code made to a grant, and closes it.
	Serve func(grant string, conn net.Conn)
}

// List returns the names, of which nil has none.
func (g *Grants) List() []string {
	if g == nil {
		return nil
	}
	return g.Names
}

// GrantAddress is where a box's i'th grant listens, on the box's own loopback.
func GrantAddress(i int) string { return clients.Address(i) }

// GrantURL is the base URL of a box's i'th grant.
func GrantURL(i int) string { return "http://" + GrantAddress(i) }
