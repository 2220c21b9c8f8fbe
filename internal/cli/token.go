package cli

import (
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/internal/store/tokens"
)

func tokenCommand(*app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "Add, list, rotate and revoke the daemon's callers", Args: cobra.NoArgs,
		Long: "A running daemon with the same BRIG_HOME follows each change from its next request.",
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	add := func(use, short string, args int, run func(*tokens.Store, []string) error) {
		cmd.AddCommand(&cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, given []string) error {
			if len(given) != args {
				return misuse(cmd, "write it as: brig token %s", use)
			}
			store, err := tokens.Open("")
			if err != nil {
				return err
			}
			return run(store, given)
		}})
	}
	add("add NAME", "Make a caller, and print its token, which is shown only this once", 1, func(s *tokens.Store, args []string) error {
		token, err := s.Add(args[0])
		if err != nil {
			return err
		}
		if err := disinherit(args[0]); err != nil {
			return errors.Join(err, s.Revoke(args[0]))
		}
		_, err = fmt.Println(token)
		return err
	})
	add("rotate NAME", "Replace a caller's token; it keeps its sessions and problems", 1, func(s *tokens.Store, args []string) error {
		token, err := s.Rotate(args[0])
		if err == nil {
			_, err = fmt.Println(token)
		}
		return err
	})
	add("list", "List the callers, and when each was added", 0, func(s *tokens.Store, _ []string) error {
		entries, err := s.List()
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		defer table.Flush()
		for _, e := range entries {
			fmt.Fprintf(table, "%s\t%s\n", e.Name, e.Created.Format(time.RFC3339))
		}
		return err
	})
	add("revoke NAME", "Remove a caller, and end its runs and sessions", 1, func(s *tokens.Store, args []string) error { return s.Revoke(args[0]) })
	return cmd
}

// disinherit keeps the problems of an earlier caller of this name from the new one, without destroying them.
func disinherit(name string) error {
	dir, err := home.Home("").State("problems")
	if err != nil {
		return err
	}
	aside, err := (&problem.Store{Dir: dir}).SetAside(name)
	if aside != "" {
		fmt.Fprintf(os.Stderr, "brig: the problems of an earlier caller %q were moved to %s\n", name, aside)
	}
	return err
}
