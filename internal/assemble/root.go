package assemble

import "github.com/brig-sandbox/brig/internal/image"

// rootImage returns the root that a provider's `root` key names, or nil for the host's own.
func rootImage(s Settings, value string) (*image.Image, error) {
	if value == "" {
		return nil, nil
	}
	if image.IsDirectory(value) {
		value = s.File.Resolve(value)
	}
	return image.Root(s.Home, value)
}
