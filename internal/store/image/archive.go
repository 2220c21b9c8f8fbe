package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	maxJSONBytes  = 8 << 20
	maxIndexDepth = 4
)

// fromFile imports an archive, or a directory that holds an OCI layout or an unpacked `docker save`.
func (im *importer) fromFile(file string) error {
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	if info.IsDir() {
		root, err := os.OpenRoot(file)
		if err != nil {
			return err
		}
		defer root.Close()
		found, err := im.fromSaved(root.FS())
		if err == nil && !found {
			err = errors.New("the directory is no OCI layout; to use it as a root, set `root` to its path, with no import")
		}
		return err
	}
	fmt.Fprintln(im.progress, "reading", file)
	staged, digest, err := im.stage(func() (io.ReadCloser, error) { return os.Open(file) })
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(staged.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if found, err := im.fromSaved(root.FS()); found {
		return err
	}
	if im.img, err = im.work.commit(im.img, staged, digest); err == nil {
		im.img.Digest = digest
	}
	return err
}

// fromSaved imports the image that dir holds, if it holds one. The library's own readers would follow
// links out of the directory.
func (im *importer) fromSaved(dir fs.FS) (found bool, err error) {
	var config string
	var layers []string
	var saved []struct {
		Config string
		Layers []string
	}
	if _, err := fs.Stat(dir, "oci-layout"); err == nil {
		if config, layers, err = findInIndex(dir, "index.json", maxIndexDepth); err != nil {
			return true, err
		}
	} else if _, err := readJSON(dir, "manifest.json", &saved); err != nil || len(saved) == 0 || saved[0].Config == "" {
		return false, nil
	} else if len(saved) > 1 {
		return true, fmt.Errorf("it holds %d images: save one at a time", len(saved))
	} else {
		config, layers = saved[0].Config, saved[0].Layers
	}
	var source layered
	if source.config, err = readJSON(dir, config, new(any)); err != nil {
		return true, err
	}
	for _, layer := range layers {
		source.layers = append(source.layers, func() (io.ReadCloser, error) {
			if info, err := fs.Stat(dir, layer); err == nil && !info.Mode().IsRegular() {
				return nil, fmt.Errorf("%s is not a file", layer)
			}
			return dir.Open(layer)
		})
	}
	return true, im.unpack(source)
}

// findInIndex follows an OCI index to the manifest for this machine, and returns the paths of its blobs.
func findInIndex(dir fs.FS, name string, depth int) (config string, layers []string, err error) {
	var doc struct {
		Manifests, Layers []v1.Descriptor
		Config            *v1.Descriptor
	}
	if _, err := readJSON(dir, name, &doc); err != nil {
		return "", nil, err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	if doc.Config != nil {
		for _, layer := range doc.Layers {
			layers = append(layers, blob(layer))
		}
		return blob(*doc.Config), layers, nil
	}
	var fitting []string
	for _, d := range doc.Manifests {
		// Docker lists an image's attestations beside it, marked by their subject.
		_, attestation := d.Annotations["io.containerd.manifest.subject"]
		if p := d.Platform; !attestation && (p == nil || p.OS == "linux" && p.Architecture == runtime.GOARCH) {
			fitting = append(fitting, blob(d))
		}
	}
	switch fitting = slices.Compact(fitting); {
	case len(fitting) == 0 || depth == 0:
		return "", nil, fmt.Errorf("it holds no image for linux/%s", runtime.GOARCH)
	case len(fitting) > 1:
		return "", nil, fmt.Errorf("it holds %d images: save one at a time", len(fitting))
	}
	return findInIndex(dir, fitting[0], depth-1)
}

func readJSON(dir fs.FS, name string, v any) ([]byte, error) {
	info, err := fs.Stat(dir, name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxJSONBytes {
		return nil, fmt.Errorf("%s is not a file of at most %d bytes", name, maxJSONBytes)
	}
	data, err := fs.ReadFile(dir, name)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return nil, fmt.Errorf("%s is not valid: %w", name, err)
	}
	return data, nil
}
