package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/builder"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/store/image"
)

const maxDockerfileBytes = 16 << 20

type buildFlags struct {
	builder.Options
	runner runnerFlags
	file   string
	args   []string
}

func imageBuild(a *app) *cobra.Command {
	f := &buildFlags{Options: builder.Options{MaxBytes: image.DefaultMaxBytes}}
	cmd := &cobra.Command{
		Use: "build DIR --name NAME", Short: "Build an image from a Dockerfile, with each RUN in a sandbox, and print its name",
		Example: "  brig image build . --name tools --network packages",
		Args:    oneImageArgument,
		RunE:    func(cmd *cobra.Command, args []string) error { return withoutRunClaim(f.build(a, cmd, args[0])) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.Name, "name", "t", "", "the `NAME` to keep it under, in place of any image that has it")
	flags.StringVarP(&f.file, "file", "f", "", "the Dockerfile's `PATH`, or - for stdin (default DIR/Dockerfile)")
	flags.StringSliceVar(&f.Networks, "network", nil, "let each RUN use the network `NAME`, such as packages")
	flags.StringArrayVar(&f.args, "build-arg", nil, "give an ARG a value, as `NAME=VALUE`, or as NAME from this environment")
	flags.StringVar(&f.Target, "target", "", "build the `STAGE` of this name (default: the last)")
	flags.BoolVar(&f.NoCache, "no-cache", false, "run every step and pull every base again")
	flags.Var((*units.Size)(&f.MaxBytes), "max-size", "refuse an image that grows to more")
	f.Needed = bindForce(a, cmd)
	f.runner.bindLocal(flags)
	bindLimits(flags, &f.Limits, "cpu", "wall", "memory", "processes", "disk", "output")
	return cmd
}

func (f *buildFlags) build(a *app, cmd *cobra.Command, dir string) error {
	if f.Name == "" {
		return fault.New(brig.ErrInvalidRequest, "the image needs a name: pass --name NAME")
	}
	context, err := os.OpenRoot(dir)
	if err != nil {
		return fault.New(brig.ErrInvalidRequest, "DIR is the directory that COPY reads, and --file names a Dockerfile: %w", err)
	}
	defer context.Close()
	if err := f.readDockerfile(dir, cmd.InOrStdin()); err != nil {
		return fault.Hint(fault.New(brig.ErrInvalidRequest, "reading the Dockerfile: %w", err), "--file names another")
	}
	f.Context, f.Args, f.Progress = context.FS(), map[string]string{}, os.Stderr
	for _, arg := range f.args {
		name, value, given := strings.Cut(arg, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		if given {
			f.Args[name] = value
		}
	}
	if terminal.Is(os.Stderr) {
		filter := terminal.NewFilter(os.Stderr)
		defer filter.Finish() //nolint:errcheck // there is nowhere else to report it
		f.Progress = filter
	}
	e, err := a.engine(&f.runner)
	if err != nil {
		return err
	}
	defer e.Close()
	img, err := builder.Build(cmd.Context(), e, f.Options)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), img.Name)
	return err
}

// readDockerfile also reads the file of patterns that is named after it, if there is one.
func (f *buildFlags) readDockerfile(dir string, from io.Reader) (err error) {
	if f.Source = f.file; f.file == "" {
		f.Source = findDockerfile(dir)
	}
	if f.file == "-" {
		f.Source = "stdin"
	} else {
		file, err := os.Open(f.Source)
		if err != nil {
			return err
		}
		defer file.Close()
		from = file
		if f.Ignore, err = os.ReadFile(f.Source + ".dockerignore"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if f.Dockerfile, err = io.ReadAll(io.LimitReader(from, maxDockerfileBytes+1)); len(f.Dockerfile) > maxDockerfileBytes {
		return fmt.Errorf("%s is larger than 16 MiB", f.Source)
	}
	return err
}

// findDockerfile takes the name in any letter case, and Podman's name for it.
func findDockerfile(dir string) string {
	entries, _ := os.ReadDir(dir)
	for _, name := range []string{"Dockerfile", "Containerfile"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
		for _, e := range entries {
			if strings.EqualFold(e.Name(), name) {
				return filepath.Join(dir, e.Name())
			}
		}
	}
	return filepath.Join(dir, "Dockerfile")
}
