package cli

import "github.com/spf13/cobra"

// Describe hands the whole tree of commands to visit, exactly as Main builds it, and returns an exit code. It is
// for programs that write documentation, which keeps their libraries out of brig.
func Describe(visit func(root *cobra.Command) error) int {
	commands = append(commands, func(*app) *cobra.Command {
		return &cobra.Command{Use: "describe", Hidden: true, RunE: func(cmd *cobra.Command, _ []string) error { return visit(cmd.Root()) }}
	})
	return Main([]string{"describe"})
}
