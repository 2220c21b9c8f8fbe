package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/fault"
)

// A setup prepares what one provider needs. It can be run again, and after an interruption.
type setup struct {
	// short is its line in the help.
	short string
	// flags, if set, declares its own flags.
	flags func(*pflag.FlagSet)
	// run tells progress what it is doing, a line at a time.
	run func(ctx context.Context, s assemble.Settings, progress io.Writer) error
}

// setups make the subcommands of `brig setup`, by provider. Each joins in from a file of its own.
var setups = map[string]func() setup{}

func init() { commands = append(commands, setupCommand) }

func setupCommand(a *app) *cobra.Command {
	names := slices.Sorted(maps.Keys(setups))
	parent := &cobra.Command{
		Use: "setup PROVIDER", Short: "Prepare what a provider needs", Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			choices := strings.Join(names, ", ")
			if len(args) == 0 {
				return fault.New(brig.ErrInvalidRequest, "name the provider to prepare: %s", choices)
			}
			if !slices.Contains(assemble.Names(), strings.ToLower(args[0])) {
				return fault.New(brig.ErrInvalidRequest, "unknown provider %q: brig setup prepares %s", args[0], choices)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "%s has nothing to set up; \"brig doctor\" shows whether it is ready\n", strings.ToLower(args[0]))
			return nil
		},
	}
	for _, name := range names {
		step := setups[name]()
		cmd := &cobra.Command{
			Use: name, Aliases: []string{strings.ToUpper(name), strings.ToUpper(name[:1]) + name[1:]},
			Short: step.short, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				s, err := a.settings()
				if err != nil {
					return err
				}
				return step.run(cmd.Context(), s, cmd.ErrOrStderr())
			},
		}
		if step.flags != nil {
			step.flags(cmd.Flags())
		}
		parent.AddCommand(cmd)
	}
	return parent
}
