package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/egress/broker/grantfile"
	"github.com/brig-sandbox/brig/internal/egress/broker/openapi"
)

const maxDescriptionBytes = 64 << 20

func grantCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "grant", Short: "Draft and describe grants, by which code calls your API without its key",
		RunE: func(cmd *cobra.Command, _ []string) error { return misuse(cmd, "use import or describe") },
	}
	cmd.AddCommand(grantImportCommand(), grantDescribeCommand(a))
	return cmd
}

func grantImportCommand() *cobra.Command {
	var options openapi.Options
	cmd := &cobra.Command{
		Use: "import OPENAPI_FILE", Short: "Draft a grant from an OpenAPI or Swagger description (- for stdin)",
		Example: "  brig grant import crm.yaml --name crm --owner accountId >> config.toml",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return misuse(cmd, "name one file")
			}
			description, err := readDescription(args[0])
			if err != nil {
				return fault.New(brig.ErrInvalidRequest, "reading the description: %w", err)
			}
			table, notes, err := openapi.Draft(description, options)
			if err != nil {
				return fault.New(brig.ErrInvalidRequest, "importing %s: %w", args[0], err)
			}
			_, err = fmt.Print(table)
			for _, note := range notes {
				say("%s", note)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Name, "name", "", "the grant's `NAME` (default from the API's title)")
	flags.StringVar(&options.BaseURL, "base-url", "", "the API's `URL` (default the description's first server)")
	flags.StringVar(&options.Owner, "owner", "", "the path or query `PARAMETER` that becomes {owner}")
	flags.StringArrayVar(&options.Tags, "tag", nil, "only the operations with this `TAG` (repeatable)")
	flags.BoolVar(&options.Writes, "writes", false, "enable the routes that change things, which are otherwise comments")
	return cmd
}

func readDescription(name string) (_ []byte, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(file, maxDescriptionBytes+1))
	if len(data) > maxDescriptionBytes {
		return nil, fmt.Errorf("it may have %d MiB", maxDescriptionBytes>>20)
	}
	return data, err
}

func grantDescribeCommand(a *app) *cobra.Command {
	var owner string
	cmd := &cobra.Command{
		Use: "describe NAME", Short: "Print the text that tells a model how to use a grant",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return misuse(cmd, "name one grant")
			}
			settings, err := a.settings()
			if err != nil {
				return err
			}
			grants, err := grantfile.Load(settings.File)
			if err != nil {
				return err
			}
			info, err := grants.Describe(args[0], owner)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(info)
			}
			_, err = fmt.Print(terminal.Printable(info.Description))
			return err
		},
	}
	cmd.Flags().StringVar(&owner, "owner", "", "fill in {owner} with this `NAME`")
	cmd.Flags().BoolVar(&a.json, "json", false, "print the name, routes and text as JSON")
	return cmd
}
