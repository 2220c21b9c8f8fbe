package docker

import (
	"context"
	"fmt"
	"io"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Kind describes the provider.
var Kind = provider.Kind{
	Name: name,
	New:  func(s provider.Settings) (provider.Provider, error) { return New(configOf(s)), nil },
	Setup: &provider.Setup{
		Summary: "Pull an image, and add the Linux agent to it", Prepare: prepareImage, Try: true,
		Flags: map[string]string{"image": "the `IMAGE` to use from now on (default: the one in use, or " + defaultImage + ")"},
	},
}

func configOf(s provider.Settings) Config {
	table := s.File.Docker
	return Config{Home: s.Home, Host: table.Host, Image: table.Image, Runtime: table.Runtime}
}

func prepareImage(ctx context.Context, s provider.Settings, flags map[string]string, progress io.Writer) error {
	c, image := configOf(s), flags["image"]
	if image != "" && c.Image != "" && image != c.Image {
		return fmt.Errorf("%s names the image %q: change it there", s.File.Path, c.Image)
	}
	return Setup(ctx, c, image, progress)
}
