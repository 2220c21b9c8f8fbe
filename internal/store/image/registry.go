package image

import (
	"fmt"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/brig-sandbox/brig/internal/base/version"
)

// fromRegistry pulls with the logins that `docker login` or `podman login` saved.
func (im *importer) fromRegistry(reference string) error {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return fmt.Errorf("it is neither a file nor a reference such as python:3.13-slim: %w", err)
	}
	fmt.Fprintln(im.progress, "pulling", ref.Name())
	pulled, err := remote.Image(ref, remote.WithContext(im.ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}), remote.WithUserAgent("brig/"+version.String()))
	if err != nil {
		return err
	}
	var source layered
	if source.config, err = pulled.RawConfigFile(); err != nil {
		return err
	}
	layers, err := pulled.Layers()
	if err != nil {
		return err
	}
	for _, layer := range layers {
		source.layers = append(source.layers, layer.Compressed)
	}
	return im.unpack(source)
}
