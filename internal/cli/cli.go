// Package cli is the brig command.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/version"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/setup"
)

// exitRefused is the exit code when brig refused or failed.
const exitRefused = 125

// command returns the whole tree of commands.
func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use: "brig", Short: "Run untrusted code behind a stated wall", Version: version.String(), SilenceErrors: true, SilenceUsage: true,
	}
	root.PersistentFlags().StringVar(&a.configPath, "config", "", "configuration `FILE`")
	root.AddCommand(
		runCommand(a), replCommand(a), shellCommand(a), batchCommand(a), judgeCommand(a), examCommand(a),
		workspaceCommand(a),
		serveCommand(a), workerCommand(a), mcpCommand(a), tokenCommand(a), psCommand(a), killCommand(a),
		keyCommand(a), verifyCommand(a), grantCommand(a), imageCommand(a), snapshotCommand(a), forwardCommand(a), setupCommand(a), doctorCommand(a),
	)
	return root
}

// Tree returns the commands, for a program that writes their manual.
func Tree() *cobra.Command { return (&app{}).command() }

// app is what the subcommands share.
type app struct {
	configPath string
	// json is bound to --json by the commands that have it. Errors then go to stdout as problems.
	json bool
	// languages are those of the engine, once there is one.
	languages *language.Set
	// client is the daemon's, once the command has one.
	client *client.Client
	// adjust is what flags add to the configuration.
	adjust []func(*engine.Config) error
}

// An exitCode ends the command without a message.
type exitCode int

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// An interruption is the cause of a context that a signal cancelled.
type interruption syscall.Signal

func (i interruption) Error() string { return "stopped by a signal: " + syscall.Signal(i).String() }

func (interruption) Is(target error) bool { return target == context.Canceled }

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	a := &app{}
	understood := false
	root := a.command()
	root.PersistentPreRun = func(*cobra.Command, []string) { understood = true }
	root.SetArgs(args)
	ctx := untilSignal()
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !understood {
		// Parsing stops at the first mistake, which may come before --json.
		if dash := slices.Index(args, "--"); dash >= 0 {
			args = args[:dash]
		}
		a.json = a.json || cmd.Flags().Lookup("json") != nil && slices.Contains(args, "--json")
		err = misuse(cmd, "%s", strings.TrimSpace(err.Error()))
	}
	code := a.report(err)
	if by, ok := errors.AsType[interruption](context.Cause(ctx)); ok && code == exitRefused {
		return 128 + int(by)
	}
	return code
}

// untilSignal returns a context that SIGINT or SIGTERM cancels. A second signal ends brig at once.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		first := <-signals
		signal.Stop(signals)
		cancel(interruption(first.(syscall.Signal)))
	}()
	return ctx
}

// misuse is the error for a mistake in the command line.
func misuse(cmd *cobra.Command, format string, args ...any) error {
	return fault.Hint(fault.Refuse(brig.ErrInvalidRequest, format, args...), `see "%s --help"`, cmd.CommandPath())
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
	say("%s", e.Error())
	if e.Hint != "" {
		fmt.Fprintln(os.Stderr, "hint:", terminal.Printable(e.Hint))
	}
	return exitRefused
}

// say prints one of brig's own messages on stderr.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "brig:", terminal.Printable(fmt.Sprintf(format, args...)))
}

// settings reads the configuration file.
func (a *app) settings() (setup.Settings, error) {
	file, err := config.Find(a.configPath, "")
	return setup.Settings{File: file, Adjust: a.adjust}, err
}

// printJSON writes one value as one line of stdout.
func printJSON(v any) error {
	out := json.NewEncoder(terminal.JSON(os.Stdout))
	out.SetEscapeHTML(false)
	return out.Encode(v)
}

// printReport prints a report whose indented lines quote a program or a compiler. A terminal gets their colours.
func printReport(to *os.File, text string) {
	if terminal.Is(to) {
		fmt.Fprint(to, terminal.Report(text))
	} else {
		fmt.Fprint(to, terminal.Printable(text))
	}
}
