package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
)

const daemonUsage = "ask the daemon or gateway at `URL` (default $BRIG_URL), with the token in $BRIG_TOKEN"

func psCommand(a *app) *cobra.Command {
	var url string
	var all bool
	cmd := &cobra.Command{
		Use: "ps", Short: "List a daemon's sessions and runs", Args: cobra.NoArgs,
		Long:    "List the caller's sessions and runs, the oldest first. An admin's token shows those of every caller.",
		Example: "  export BRIG_TOKEN=$(brig token add --admin ops)\n  brig ps --url http://127.0.0.1:7477",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := client.New(url)
			if err != nil {
				return err
			}
			defer c.Close()
			activity, err := activityOf(cmd.Context(), c)
			if err != nil {
				return err
			} else if a.json {
				return printJSON(activity)
			}
			return printActivity(activity, all)
		},
	}
	cmd.Flags().StringVar(&url, "url", "", daemonUsage)
	cmd.Flags().BoolVarP(&all, "all", "a", false, "also list the latest sessions to have ended, and why they did")
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON, which adds the latest results, the queue and usage by caller")
	return cmd
}

// activityOf warns of what is missing.
func activityOf(ctx context.Context, c *client.Client) (*brig.Activity, error) {
	activity, err := c.Activity(ctx)
	if err != nil {
		return nil, err
	}
	for _, w := range activity.Workers {
		if w.Error != "" {
			say("what the worker %s has is missing: %s", cell(w.ID), cell(w.Error))
		}
	}
	return activity, nil
}

// cell keeps any text within one cell of a table.
func cell(text string) string {
	text = terminal.Printable(text)
	return cmp.Or(strings.ReplaceAll(strings.ReplaceAll(text, "\t", `\t`), "\n", `\n`), "-")
}

func printActivity(activity *brig.Activity, all bool) error {
	out := bufio.NewWriter(os.Stdout)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	// The owner is last, so that no text of a caller's can pass for another column.
	fmt.Fprintln(table, "ID\tCALLER\tSTATE\tTIER\tAGE\tCPU\tMEMORY\tOWNER")
	row := func(id, caller, state string, tier brig.Tier, since time.Time, usage *brig.Usage, owner string) {
		cpu, memory := "-", "-"
		if usage != nil {
			cpu, memory = usage.CPU.Round(10*time.Millisecond).String(), compact(usage.MemoryBytes)
		}
		fmt.Fprintln(table, strings.Join([]string{
			cell(id), cell(caller), cell(state), tier.String(), max(0, time.Since(since)).Round(time.Second).String(), cpu, memory, cell(owner),
		}, "\t"))
	}
	sessions := activity.Sessions
	if all {
		sessions = slices.Concat(activity.Ended, sessions)
		slices.SortStableFunc(sessions, func(a, b brig.SessionInfo) int { return a.Opened.Compare(b.Opened) })
	}
	for _, s := range sessions {
		row(s.ID, s.Caller, strings.TrimSuffix(string(s.State)+":"+s.Reason, ":"), s.Tier, s.Opened, s.Usage, s.Owner)
	}
	for _, r := range activity.Runs {
		row(r.ID, r.Caller, "one-shot", r.Tier, r.Started, &r.Usage, r.Owner)
	}
	return cmp.Or(table.Flush(), out.Flush())
}

// compact writes a size as one word.
func compact(bytes int64) string { return strings.ReplaceAll(units.Size(bytes).String(), " ", "") }

func killCommand(a *app) *cobra.Command {
	var url string
	cmd := &cobra.Command{
		Use: "kill SESSION...", Short: "End a daemon's sessions or runs",
		Long: "End sessions, live or paused, or one-shot runs, by the ids that \"brig ps\" shows. Their files are lost.\n" +
			"An admin's token ends any caller's, and that caller is told which admin did.",
		RunE: func(cmd *cobra.Command, ids []string) error {
			if len(ids) == 0 {
				return misuse(cmd, `name a session or a run: "brig ps" lists them`)
			}
			c, err := client.New(url)
			if err != nil {
				return err
			}
			defer c.Close()
			activity, err := c.Activity(cmd.Context())
			if err != nil {
				return err
			}
			for _, id := range ids { // it goes on after a failure, as kill does
				if failure := kill(cmd.Context(), c, activity, strings.TrimSpace(id)); err == nil {
					err = failure
				} else if failure != nil {
					say("%v", failure)
				}
			}
			if err == nil && a.json {
				return printJSON(map[string]any{"killed": ids})
			}
			return err
		},
	}
	cmd.Flags().StringVar(&url, "url", "", daemonUsage)
	cmd.Flags().BoolVar(&a.json, "json", false, "print the outcome or the error as JSON")
	return cmd
}

// kill learns from the listing what an id stands for, and its owner.
func kill(ctx context.Context, c *client.Client, activity *brig.Activity, id string) error {
	if slices.ContainsFunc(activity.Runs, func(r brig.RunInfo) bool { return r.ID == id }) {
		return c.KillRun(ctx, id)
	}
	owner := ""
	if i := slices.IndexFunc(activity.Sessions, func(s brig.SessionInfo) bool { return s.ID == id }); i >= 0 {
		owner = activity.Sessions[i].Owner
	}
	err := c.KillSession(ctx, id, owner)
	if err == nil || !fault.From(err).Is(brig.ErrNotFound) {
		return err
	}
	missing := fault.New(brig.ErrNotFound, "there is no session or run %.80q", id)
	if activity.Admin {
		return fault.Hint(missing, `it may have ended: "brig ps --all" lists them`)
	}
	return fault.Hint(missing, `"brig ps" lists this caller's; another's takes a token from "brig token add --admin NAME"`)
}
