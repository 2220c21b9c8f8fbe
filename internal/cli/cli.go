// Package cli is the brig command. Each subcommand registers itself from a file of its own.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/version"
)

// exitRefused is the exit code when brig refused or failed.
const exitRefused = 125

// commands make the subcommands.
var commands []func(*app) *cobra.Command

// app is what the subcommands share.
type app struct {
	configPath string
	// json is bound to --json by the commands that have it. Errors then go to stdout as problems.
	json bool
}

// An exitCode ends the command without a message.
type exitCode int

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// Main runs the command, and returns its exit code. SIGINT and SIGTERM cancel the command's context.
func Main(args []string) int {
	a := &app{}
	root := &cobra.Command{
		Use: "brig", Short: "Run untrusted code behind a stated wall", Version: version.String(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.PersistentFlags().StringVar(&a.configPath, "config", "", "configuration `FILE`")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "%w", err), `see "%s --help"`, cmd.CommandPath())
	})
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	root.SetArgs(args)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return a.report(root.ExecuteContext(ctx))
}

func (a *app) report(err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	e := fault.From(err)
	if a.json && printJSON(e) == nil {
		return exitRefused
	}
	fmt.Fprintln(os.Stderr, "brig:", printable(e.Error()))
	if e.Hint != "" {
		fmt.Fprintln(os.Stderr, "hint:", printable(e.Hint))
	}
	return exitRefused
}

// settings reads the configuration file.
func (a *app) settings() (assemble.Settings, error) {
	file, err := config.Find(a.configPath, "")
	return assemble.Settings{File: file}, err
}

// printJSON writes one value as one line of stdout.
func printJSON(v any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	return out.Encode(v)
}

// printable escapes whatever a terminal would obey rather than show, newlines and tabs aside.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
