package cli

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/docker"
	"github.com/brig-sandbox/brig/internal/provider/outer"
)

type setupStep = func(ctx context.Context, s assemble.Settings, progress io.Writer) error

func init() {
	for _, name := range []string{"native", "gvisor"} {
		setups[name] = func() setup {
			return setup{short: "Build the agent that an image or another root needs", run: thenProbe(name, buildAgent)}
		}
	}
	setups["qemu"] = func() setup {
		return setup{short: "Prepare the kernel and the root disk of the microVM", run: thenProbe("qemu", assemble.SetUpQEMU)}
	}
	setups["docker"] = func() setup {
		var image string
		return setup{
			short: "Pull an image, and add the Linux agent to it",
			flags: func(flags *pflag.FlagSet) {
				flags.StringVar(&image, "image", "", "the `IMAGE` to use from now on (default: the one in use, or "+docker.DefaultImage+")")
			},
			run: thenProbe("docker", func(ctx context.Context, s assemble.Settings, progress io.Writer) error {
				c := assemble.Docker(s)
				if image != "" && c.Image != "" && image != c.Image {
					return fmt.Errorf("%s names the image %q: change it there", s.File.Path, c.Image)
				}
				return docker.Setup(ctx, c, image, progress)
			}),
		}
	}
}

func buildAgent(ctx context.Context, s assemble.Settings, progress io.Writer) error {
	if runtime.GOOS != "linux" {
		return nil // the probe says why not
	}
	return outer.BuildAgent(ctx, s.Home, runtime.GOARCH, progress)
}

// thenProbe ends a setup with a real run, so that success means that the provider works.
func thenProbe(name string, step setupStep) setupStep {
	return func(ctx context.Context, s assemble.Settings, progress io.Writer) error {
		if err := step(ctx, s, progress); err != nil {
			if e := fault.After(err); e.Code != brig.ErrInternal.Code {
				return e
			}
			return fault.New(brig.ErrUnsupported, "%w", err)
		}
		var p provider.Provider
		s.Providers = []string{name}
		s.Adjust = append(s.Adjust, func(c *engine.Config) error { p = c.Providers[0]; return nil })
		e, err := assemble.Engine(s)
		if err != nil {
			return withoutRunClaim(err)
		}
		defer e.Close()
		fmt.Fprintln(progress, "trying a sandbox")
		evidence, err := p.Probe(ctx)
		if err != nil {
			return fault.New(brig.ErrUnsupported, "%s is not ready: %s", name, fault.From(err).Detail)
		}
		fmt.Fprintf(progress, "%s is ready, at the %s tier\n", name, evidence.Tier)
		for _, advice := range evidence.Advice {
			fmt.Fprintln(progress, "note:", printable(advice))
		}
		return nil
	}
}
