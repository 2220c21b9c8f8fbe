package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/store/image"
)

func imageCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "image", Short: "Import and build the images that sandboxes run on", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(imageImport(a), imageBuild(a), imageList(a), imageRemove(a), imagePrune(a))
	return cmd
}

// bindForce adds --force, without which no image goes that a snapshot stands on.
func bindForce(a *app, cmd *cobra.Command) image.Needed {
	force := cmd.Flags().Bool("force", false, "let the image of this name go even if snapshots or paused sessions stand on it")
	return func() ([]string, error) {
		if *force {
			return nil, nil
		}
		s, err := a.settings()
		if err != nil {
			return nil, err
		}
		snapshots, err := setup.Snapshots(s, nil)
		if err != nil {
			return nil, err
		}
		return snapshots.ImagesInUse(cmd.Context())
	}
}

func imageRemove(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "remove NAME", Aliases: []string{"rm"}, Short: "Delete an image", Args: oneImageArgument}
	needed := bindForce(a, cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error { return withoutRunClaim(image.Remove("", args[0], needed)) }
	return cmd
}

func oneImageArgument(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fault.New(brig.ErrInvalidRequest, "usage: %s", cmd.UseLine())
	}
	return nil
}

// withoutRunClaim keeps "nothing ran" out of the errors of a command that never runs code.
func withoutRunClaim(err error) error {
	if err == nil {
		return nil
	}
	return fault.After(err)
}

func imageImport(a *app) *cobra.Command {
	var options image.Options
	maxSize := units.Size(image.DefaultMaxBytes)
	cmd := &cobra.Command{
		Use: "import REFERENCE|ARCHIVE", Short: "Unpack an image from a registry or an archive, and print its name",
		Example: "  brig image import python:3.13-slim\n  brig image import saved.tar --name tools",
		Args:    oneImageArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.MaxBytes, options.Progress = int64(maxSize), cmd.ErrOrStderr()
			img, err := image.Import(cmd.Context(), "", args[0], options)
			if err != nil {
				return withoutRunClaim(err)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "to use it, pass --image %s\n", img.Name)
			_, err = fmt.Fprintln(cmd.OutOrStdout(), img.Name)
			return err
		},
	}
	cmd.Flags().StringVar(&options.Name, "name", "", "the `NAME` to keep it under (default: the reference, or the archive's name)")
	cmd.Flags().BoolVar(&options.Replace, "replace", false, "overwrite another image of that name")
	options.Needed = bindForce(a, cmd)
	cmd.Flags().Var(&maxSize, "max-size", "refuse an image that unpacks to more")
	return cmd
}

func imageList(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "Show the images, with the size of each and of what it shares with no other", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			images, err := image.List("")
			if err != nil {
				return withoutRunClaim(err)
			}
			if a.json {
				return printJSON(images)
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tID\tSIZE\tOWN\tSOURCE")
			for _, img := range images {
				fmt.Fprintf(table, "%s\t%.12s\t%s\t%s\t%s\n", img.Name, strings.TrimPrefix(img.Digest, "sha256:"),
					humanize.IBytes(uint64(img.Bytes)), humanize.IBytes(uint64(img.OwnBytes(images))), terminal.Printable(img.Source))
			}
			return table.Flush()
		},
	}
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}

func imagePrune(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "prune", Short: "Delete the build cache, and the layers that no image or sandbox uses", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			pruned, err := image.Prune("")
			if err != nil {
				return withoutRunClaim(err)
			}
			if a.json {
				return printJSON(pruned)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "layers deleted: %d (%s)\n", pruned.Layers, humanize.IBytes(uint64(pruned.Bytes)))
			return err
		},
	}
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}
