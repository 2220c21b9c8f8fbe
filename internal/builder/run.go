package builder

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/builder/dockerfile"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// scriptPath is where a RUN finds its here-document, if that names an interpreter. The file is in a layer
// that only this sandbox has.
const scriptPath = "/.brig-script"

func checkRun(in dockerfile.Instruction) error {
	for _, flag := range in.Flags {
		if flag.Value != "none" && flag.Value != "default" {
			return errors.New(`--network is "none" or "default" here: name networks with "brig image build --network"`)
		}
	}
	if in.List != nil && len(in.List) == 0 {
		return errors.New("RUN has no command")
	}
	return nil
}

// command returns what to run, and the text of scriptPath if that is needed.
func (s *step) command() (argv []string, script string) {
	if s.in.List != nil {
		return s.in.List, ""
	}
	text := s.in.Text
	if docs := s.in.Heredocs; len(docs) == 1 && text == docs[0].Marker {
		if text = docs[0].Body; strings.HasPrefix(text, "#!") {
			return []string{scriptPath}, text
		}
	} else {
		for _, doc := range docs {
			text += "\n" + doc.Body + doc.Name
		}
	}
	if len(s.image.Shell) == 0 {
		return []string{"/bin/sh", "-c", text}, ""
	}
	return append(slices.Clone(s.image.Shell), text), ""
}

func (s *step) run() error {
	argv, script := s.command()
	req := brig.Request{
		Argv: argv, Env: map[string]string{}, Cwd: cmp.Or(s.image.WorkDir, "/"), User: cmp.Or(s.image.User, "root"),
		Networks: s.Networks, Limits: limits(s.Limits, s.runner.Ceilings()), Live: brig.Live{Stdout: s.Progress, Stderr: s.Progress},
	}
	if network, _ := s.flag("network"); network == "none" {
		req.Networks = nil
	}
	for name, value := range s.args {
		if _, set := s.variable(name); !set {
			req.Env[name] = value
		}
	}
	key := s.key(argv, script, req.Env, slices.Sorted(slices.Values(req.Networks)))
	if s.reuse(key) {
		return nil
	}
	if len(s.image.Layers) == 0 {
		return errors.New("the image is empty, and so has no program to run")
	}
	root, err := s.withScript(script)
	if err != nil {
		return err
	}
	root.Name, root.Digest, root.Path = s.Name, root.Identity(), image.SearchPath(root.Env)
	img, err := s.work.Add(s.ctx, &s.image, func(changes io.Writer) error {
		res, err := s.runner.RunOn(s.ctx, root, req, changes)
		if err != nil {
			return err
		}
		return failure(res, req)
	})
	if err != nil {
		return err
	}
	return s.keep(key, img)
}

// withScript returns a copy of the image, with a script if there is one.
func (s *step) withScript(script string) (*image.Image, error) {
	if script == "" {
		return new(s.image), nil
	}
	return s.work.Edit(s.ctx, &s.image, func(ed *image.Editor) error {
		return ed.Add(layer.Entry{Path: scriptPath, Type: layer.File, Mode: 0o755, Size: int64(len(script))}, strings.NewReader(script))
	})
}

// limits fills in what a build needs, which is more than a run gets by default.
func limits(asked, ceilings brig.Limits) brig.Limits {
	l := asked
	l.CPU, l.Wall = cmp.Or(l.CPU, ceilings.CPU), cmp.Or(l.Wall, ceilings.Wall)
	l.Processes, l.OpenFiles = cmp.Or(l.Processes, ceilings.Processes), cmp.Or(l.OpenFiles, min(8192, ceilings.OpenFiles))
	l.MemoryBytes, l.DiskBytes = cmp.Or(l.MemoryBytes, min(2<<30, ceilings.MemoryBytes)), cmp.Or(l.DiskBytes, ceilings.DiskBytes)
	return l
}

var limitFlags = map[brig.Status]string{brig.CPULimit: "cpu", brig.WallLimit: "wall", brig.MemoryLimit: "memory", brig.DiskLimit: "disk", brig.OutputLimit: "output"}

// failure describes a RUN that did not end well.
func failure(res *brig.Result, req brig.Request) error {
	if res.Status == brig.OK {
		return nil
	}
	if flag := limitFlags[res.Status]; flag != "" {
		return fault.Hint(fault.New(brig.ErrInvalidRequest, "RUN reached its %s limit", flag), "raise it with --%s", flag)
	}
	e := fault.New(brig.ErrInvalidRequest, "RUN ended with exit code %d", res.ExitCode)
	if e.Hint = res.Hint; e.Hint == "" && len(req.Networks) == 0 {
		e.Hint = "it had no network: if it installs packages, pass --network packages"
	}
	return e
}
