package provider

import (
	"context"
	"io"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// A Kind is all that the rest of brig knows of a provider's package.
type Kind struct {
	Name string
	// Paid keeps it out of "auto".
	Paid bool
	// New does no more than check the settings.
	New func(Settings) (Provider, error)
	// Setup is nil where there is nothing to prepare or to try.
	Setup *Setup
}

// Settings are what a provider is made from.
type Settings struct {
	File      *config.File
	Home      home.Home
	Languages *language.Set
	// InProcess lets code run inside this process, where a provider can do that.
	InProcess bool
}

// Root returns the image that a table's `root` names, or nil for the host's own root.
func (s Settings) Root(value string) (*image.Image, error) {
	if value == "" {
		return nil, nil
	}
	if image.IsDirectory(value) {
		value = s.File.Resolve(value)
	}
	return image.Root(s.Home, value)
}

// A Setup is what "brig setup" does for a provider. It can be run again, and after an interruption.
type Setup struct {
	Summary string
	// Flags holds each flag's usage, by its name.
	Flags map[string]string
	// Prepare, if set, tells progress what it is doing, a line at a time.
	Prepare func(ctx context.Context, s Settings, flags map[string]string, progress io.Writer) error
	// Try ends it with a real run, so that success means that the provider works.
	Try bool
}
