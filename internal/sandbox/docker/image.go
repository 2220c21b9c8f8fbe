package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// repository names the images that brig derives.
const repository = "brig-sandbox"

// A baseImage is the operator's image, as the engine describes it.
type baseImage struct {
	ID, Architecture string
	Config           struct {
		Env     []string
		Volumes map[string]struct{}
	}
	name string
	path []string
}

// A prepared image is a base, and the id of that base with the agent in it.
type prepared struct {
	base  baseImage
	image string
}

func (e *engine) inspectImage(ctx context.Context, name string) (img baseImage, err error) {
	err = e.call(ctx, "GET", "/images/"+url.PathEscape(name)+"/json", nil, &img)
	img.name, img.path = name, image.SearchPath(img.Config.Env)
	return img, err
}

// prepare finds or makes the base image with the agent added. A bind mount would not reach an engine on
// another machine or in a Mac's virtual one. The tag stands for both parts, so a new one of either is noticed.
func (e *engine) prepare(ctx context.Context, base string) (p prepared, err error) {
	if p.base, err = e.inspectImage(ctx, base); hasStatus(err, http.StatusNotFound) {
		return p, fmt.Errorf("the engine has no image %q: run \"brig setup docker\", or pull or build it", base)
	} else if err != nil {
		return p, err
	}
	agent, err := runtimes.FindAgent(p.base.Architecture)
	if err != nil {
		return p, err
	}
	tag := fmt.Sprintf("%.10x", sha256.Sum256([]byte(p.base.ID+runtimes.Stamp(agent))))
	derived, err := e.inspectImage(ctx, repository+":"+tag)
	if hasStatus(err, http.StatusNotFound) {
		derived.ID, err = e.derive(ctx, p.base, agent, tag)
	}
	if p.image = derived.ID; err != nil {
		return p, fmt.Errorf("adding the agent to image %q: %w", base, err)
	}
	return p, nil
}

func (e *engine) derive(ctx context.Context, base baseImage, agent, tag string) (id string, err error) {
	layer, err := agentLayer(agent)
	if err != nil {
		return "", err
	}
	container, err := e.createOwned(object{"Image": base.ID, "Entrypoint": []string{boot.Program}, "NetworkDisabled": true})
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, e.discard(container)) }()
	// A link where the layer has a directory is refused, and so cannot steer a mount later.
	if err := e.call(ctx, "PUT", "/containers/"+container+"/archive?path=/&noOverwriteDirNonDir=1", layer, nil); err != nil {
		return "", err
	}
	var made struct{ ID string }
	query := url.Values{"container": {container}, "repo": {repository}, "tag": {tag}}
	err = e.call(ctx, "POST", "/commit?"+query.Encode(), object{"Labels": object{ownerLabel: "", "brig.base": base.name}}, &made)
	return made.ID, err
}

func agentLayer(agent string) (*bytes.Buffer, error) {
	program, err := os.ReadFile(agent)
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, dir := range []string{"/dev", "/proc", "/sys", "/tmp", provider.WorkDir, path.Dir(boot.Program), boot.DiskDir} {
		err = errors.Join(err, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir[1:] + "/", Mode: 0o755}))
	}
	err = errors.Join(err, w.WriteHeader(&tar.Header{Name: boot.Program[1:], Mode: 0o555, Size: int64(len(program))}))
	_, writeErr := w.Write(program)
	return &layer, errors.Join(err, writeErr, w.Close())
}
