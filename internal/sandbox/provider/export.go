package provider

import (
	"context"
	"errors"

	"github.com/brig-sandbox/brig/internal/store/layer"
)

// ErrCopyWorkspace says that a box would start without Spec.Workspace, and that its files must be imported.
var ErrCopyWorkspace = errors.New("the workspace must be copied")

// SettingsDir holds brig's own files in a box. They are never exported.
const SettingsDir = "/tmp/.brig"

// An Export says which files are wanted.
type Export int

// What can be exported. A box that is not writable has no layers, and gives its directories whole and opaque.
const (
	// Written is what the code wrote, as a layer for the box's Root and Layers. A Workspace is in it whole.
	Written Export = iota
	// BoxChanges is what it wrote in /box, as a layer for the Workspace too.
	BoxChanges
	// WholeBox is all of /box.
	WholeBox
)

// An Exporter is the part of a Box that moves whole trees. A box that is kept, writable or has an agent is one.
type Exporter interface {
	// Export adds files to a stream that it does not close. Code that runs meanwhile may be caught halfway.
	Export(ctx context.Context, w *layer.Writer, which Export) error
	// Import adds to /box and /tmp what a stream has there, as the code's own. It leaves out the rest.
	Import(ctx context.Context, r *layer.Reader) error
	// CheckDisk fails where the host could not keep what the code wrote.
	CheckDisk() error
}

func (OneCommand) Export(context.Context, *layer.Writer, Export) error { return errors.ErrUnsupported }
func (OneCommand) Import(context.Context, *layer.Reader) error         { return errors.ErrUnsupported }
func (OneCommand) CheckDisk() error                                    { return nil }
