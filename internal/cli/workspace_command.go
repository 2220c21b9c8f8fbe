package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/workspace"
)

// workspaceCommand gives package workspace to the SDKs, and to scripts.
func workspaceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "workspace", Short: "Turn a result's changes into a patch, or apply them",
		Long:    "Read a JSON array on stdin, such as the member \"changes\" of a result. Paths in .git are left out.",
		Example: "  jq .changes result.json | brig workspace patch . > fix.patch",
	}
	add := func(verb, short string, do func(dir string, changes []brig.FileChange) error) {
		sub := &cobra.Command{
			Use: verb + " DIR", Short: short, Args: cobra.ExactArgs(1),
			RunE: func(_ *cobra.Command, args []string) error {
				var changes []brig.FileChange
				data, err := io.ReadAll(os.Stdin)
				if err == nil {
					err = strictjson.UnmarshalOpen(data, &changes)
				}
				if err != nil {
					return fault.Refuse(brig.ErrInvalidRequest, `stdin is not a JSON array such as a result's "changes": %w`, err)
				}
				if err = do(args[0], changes); errors.Is(err, workspace.ErrConflict) {
					return &brig.Error{Code: "conflict", Detail: err.Error()}
				} else if err != nil {
					return fault.New(brig.ErrInvalidRequest, "%w", err)
				}
				return nil
			},
		}
		sub.Flags().BoolVar(&a.json, "json", false, "print an error as JSON, in the last line of stdout")
		cmd.AddCommand(sub)
	}
	add("patch", "Print the changes as a patch for git apply", printPatch)
	add("apply", "Make all of the changes in DIR, or none", workspace.Apply)
	return cmd
}

// printPatch keeps what the code wrote from driving a terminal.
func printPatch(dir string, changes []brig.FileChange) error {
	if !terminal.Is(os.Stdout) {
		return workspace.Patch(os.Stdout, dir, changes)
	}
	var patch strings.Builder
	err := workspace.Patch(&patch, dir, changes)
	fmt.Print(terminal.Printable(patch.String()))
	return err
}
