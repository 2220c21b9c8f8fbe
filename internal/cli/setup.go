package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/setup"
)

func setupCommand(a *app) *cobra.Command {
	var names []string
	parent := &cobra.Command{
		Use: "setup PROVIDER", Short: "Prepare what a provider needs", Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			choices := strings.Join(slices.Sorted(slices.Values(names)), ", ")
			if len(args) == 0 {
				return fault.New(brig.ErrInvalidRequest, "name the provider to prepare: %s", choices)
			}
			if !slices.Contains(setup.Names(), strings.ToLower(args[0])) {
				return fault.New(brig.ErrInvalidRequest, "unknown provider %q: brig setup prepares %s", args[0], choices)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "%s has nothing to set up; \"brig doctor\" shows whether it is ready\n", strings.ToLower(args[0]))
			return nil
		},
	}
	for _, kind := range setup.Kinds {
		if kind.Setup == nil {
			continue
		}
		name := kind.Name
		cmd := &cobra.Command{
			Use: name, Aliases: []string{strings.ToUpper(name), strings.ToUpper(name[:1]) + name[1:]}, Short: kind.Setup.Summary, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return withoutRunClaim(a.setUp(cmd, kind)) },
		}
		for flag, usage := range kind.Setup.Flags {
			cmd.Flags().String(flag, "", usage)
		}
		parent.AddCommand(cmd)
		names = append(names, name)
	}
	return parent
}

func (a *app) setUp(cmd *cobra.Command, kind provider.Kind) error {
	settings, err := a.settings()
	if err != nil {
		return err
	}
	s, err := setup.ForProviders(settings)
	if err != nil {
		return err
	}
	flags, progress := map[string]string{}, cmd.ErrOrStderr()
	for name := range kind.Setup.Flags {
		flags[name] = cmd.Flag(name).Value.String()
	}
	if kind.Setup.Prepare != nil {
		if err := kind.Setup.Prepare(cmd.Context(), s, flags, progress); err != nil {
			if !fault.From(err).Is(brig.ErrInternal) {
				return err
			}
			return fault.New(brig.ErrUnsupported, "%w", err)
		}
	}
	if !kind.Setup.Try {
		return nil
	}
	p, err := kind.New(s)
	if err != nil {
		return err
	}
	defer p.Close()
	fmt.Fprintln(progress, "trying a sandbox")
	evidence, err := p.Probe(cmd.Context())
	if err != nil {
		return fault.New(brig.ErrUnsupported, "%s is not ready: %s", kind.Name, fault.From(err).Detail)
	}
	fmt.Fprintf(progress, "%s is ready, at the %s tier\n", kind.Name, evidence.Tier)
	for _, advice := range evidence.Advice {
		fmt.Fprintln(progress, "note:", terminal.Printable(advice))
	}
	return nil
}
