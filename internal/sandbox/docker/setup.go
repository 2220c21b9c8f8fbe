package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// defaultImage has Python and Bash. JavaScript runs on the agent's own engine.
const defaultImage = "python:3.13-slim"

// A choice is the image that Setup prepared.
type choice struct {
	Version int    `json:"version"`
	Image   string `json:"image"`
}

const choiceVersion = 1

var errNotSetUp = errors.New("it has no image yet: run \"brig setup docker\", or set `image` under [docker]")

// image needs no engine, so that brig calls on none that the operator has not asked it to use.
func (c Config) image() (string, error) {
	if c.Image != "" {
		return c.Image, nil
	}
	file, err := c.Home.State("docker.json")
	if err != nil {
		return "", err
	}
	var chosen choice
	switch err := readJSON(file, &chosen); {
	case errors.Is(err, fs.ErrNotExist):
		return "", errNotSetUp
	case err != nil || chosen.Version != choiceVersion || chosen.Image == "":
		return "", fmt.Errorf("%s is damaged, or from a newer brig: run \"brig setup docker\" again", file)
	}
	return chosen.Image, nil
}

// Setup pulls an image unless the engine has it, adds the agent, and makes it the one to use where the
// configuration names none. The empty image is the one in use, or else defaultImage.
func Setup(ctx context.Context, c Config, image string, progress io.Writer) (err error) {
	current, _ := c.image()
	image = cmp.Or(image, current, defaultImage)
	e, err := reach(ctx, c)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	base, err := e.inspectImage(ctx, image)
	if hasStatus(err, http.StatusNotFound) {
		if err := e.pull(ctx, image, progress); err != nil {
			return fmt.Errorf("pulling %s (for an image that needs a login, use \"docker pull\" first): %w", image, err)
		}
		base, err = e.inspectImage(ctx, image)
	}
	if err != nil {
		return err
	}
	if _, err := runtimes.FindAgent(base.Architecture); err != nil {
		return err
	}
	fmt.Fprintln(progress, "adding the agent to", image)
	if _, err := e.prepare(ctx, image); err != nil {
		return err
	}
	file, err := c.Home.State("docker.json")
	if err != nil {
		return err
	}
	data, _ := json.Marshal(choice{choiceVersion, image})
	return home.WriteFile(file, append(data, '\n'))
}

func (e *engine) pull(ctx context.Context, image string, progress io.Writer) error {
	fmt.Fprintln(progress, "pulling", image)
	if !strings.Contains(path.Base(image), ":") {
		image += ":latest" // or the engine would pull every tag
	}
	resp, err := e.send(ctx, "POST", "/images/create?fromImage="+url.QueryEscape(image), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return follow(resp.Body, progress)
}

// follow reads the messages of an image's creation, among which a failure is reported.
func follow(reply io.Reader, progress io.Writer) error {
	for messages := json.NewDecoder(reply); ; {
		var m struct{ Status, ID, Error string }
		switch err := messages.Decode(&m); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case m.Error != "":
			return &apiError{Message: m.Error}
		case m.Status == "Pull complete":
			fmt.Fprintf(progress, "  layer %q\n", m.ID)
		}
	}
}
