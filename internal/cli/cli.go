// Package cli is the brig command. Each subcommand registers itself from a file of its own.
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
	"unicode"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/language"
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
	// languages are those of the engine, once there is one.
	languages *language.Set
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
	root := &cobra.Command{
		Use: "brig", Short: "Run untrusted code behind a stated wall", Version: version.String(),
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun: func(*cobra.Command, []string) { understood = true },
	}
	root.PersistentFlags().StringVar(&a.configPath, "config", "", "configuration `FILE`")
	for _, command := range commands {
		root.AddCommand(command(a))
	}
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
		fmt.Fprintln(os.Stderr, "hint:", printable(e.Hint))
	}
	return exitRefused
}

// say prints one of brig's own messages on stderr.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "brig:", printable(fmt.Sprintf(format, args...)))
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
