package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/internal/store/tokens"
)

func tokenCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "Add, list, rotate and revoke the daemon's callers", Args: cobra.NoArgs,
		Long: "A running daemon with the same BRIG_HOME follows each change from its next request.",
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	add := func(use, short string, args int, run func(*tokens.Store, []string) error) *cobra.Command {
		sub := &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, given []string) error {
			if len(given) != args {
				return misuse(cmd, "write it as: brig token %s", use)
			}
			store, err := tokens.Open("")
			if err != nil {
				return err
			}
			return run(store, given)
		}}
		cmd.AddCommand(sub)
		return sub
	}
	var admin bool
	add("add NAME", "Make a caller, and print its token, which is shown only this once", 1, func(s *tokens.Store, args []string) error {
		create := s.Add
		if admin {
			create = s.AddAdmin
		}
		token, err := create(args[0])
		if err != nil {
			return err
		}
		if err := disinherit(args[0]); err != nil {
			return errors.Join(err, s.Revoke(args[0]))
		}
		_, err = fmt.Println(token)
		return err
	}).Flags().BoolVar(&admin, "admin", false, "let it list and end every caller's sessions and runs, though not look inside them")
	add("rotate NAME", "Replace a caller's token; it keeps its sessions and problems", 1, func(s *tokens.Store, args []string) error {
		token, err := s.Rotate(args[0])
		if err == nil {
			_, err = fmt.Println(token)
		}
		return err
	})
	cmd.AddCommand(tokenListCommand(a))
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
