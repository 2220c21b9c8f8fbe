package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
)

type snapshotFlags struct {
	where   runnerFlags
	sandbox sandboxFlags
	owner   string
	req     brig.SnapshotRequest
}

func snapshotCommand(a *app) *cobra.Command {
	var f snapshotFlags
	cmd := &cobra.Command{
		Use: "snapshot", Short: "Save a session, for runs and sessions to start from",
		Example: "  id=$(brig snapshot create SESSION --name prepared)\n  brig run --snapshot $id -- make test\n  brig snapshot remove $id",
		RunE:    func(cmd *cobra.Command, _ []string) error { return misuse(cmd, "use create, list, receipts or remove") },
	}
	add := func(use, short string, least, most int, do func(context.Context, brig.Runner, []string) error) *cobra.Command {
		sub := &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < least || len(args) > most {
				return misuse(cmd, "usage: brig snapshot %s", use)
			}
			if err := cmp.Or(a.prepare(cmd, &f.sandbox, &f.where), f.req.Validate()); err != nil {
				return err
			}
			runner, err := a.runner(&f.where)
			if err != nil {
				return err
			}
			err = do(cmd.Context(), runner, args)
			return cmp.Or(err, runner.Close())
		}}
		f.where.bind(sub.Flags())
		sub.Flags().StringVar(&f.owner, "owner", "", "the `CUSTOMER` whose session or snapshot it is")
		sub.Flags().BoolVar(&a.json, "json", false, "print the outcome or the error as JSON")
		cmd.AddCommand(sub)
		return sub
	}
	create := add("create SESSION", "Save a daemon's session, or a paused one here, and print the snapshot's id", 1, 1,
		func(ctx context.Context, runner brig.Runner, args []string) error {
			return f.create(ctx, runner, args[0], a.json)
		}).Flags()
	create.StringVar(&f.req.Name, "name", "", "label the snapshot with `NAME`")
	create.StringVar((*string)(&f.req.MinimumKept), "min-kept", "", "make nothing if less than `WHAT` can be kept: files or memory")
	f.sandbox.bindAllow(create)
	add("list", "List the snapshots, the oldest first", 0, 0,
		func(ctx context.Context, runner brig.Runner, _ []string) error { return f.list(ctx, runner, a.json) })
	add("receipts ID", `Print the receipts that lead to a snapshot, for "brig verify"`, 1, 1,
		func(ctx context.Context, runner brig.Runner, args []string) error {
			chain, err := runner.SnapshotReceipts(ctx, args[0], f.owner)
			if err != nil {
				return err
			}
			return printJSON(map[string]any{"receipts": chain})
		})
	add("remove ID...", "Delete snapshots; what has started from them goes on", 1, 1<<20,
		func(ctx context.Context, runner brig.Runner, args []string) error {
			return f.remove(ctx, runner, args, a.json)
		})
	return cmd
}

func (f *snapshotFlags) create(ctx context.Context, runner brig.Runner, id string, asJSON bool) (err error) {
	session, err := runner.Session(ctx, id, f.owner)
	if err != nil {
		return err
	}
	info, err := session.Info(ctx)
	if err != nil {
		return err
	}
	if info.State == brig.Paused && !info.Persist && f.where.daemon() == "" {
		// The snapshot resumes it, and it would then end with this command.
		defer func() { err = errors.Join(err, session.Pause(context.WithoutCancel(ctx))) }()
	}
	made, err := session.Snapshot(ctx, f.req)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(made)
	}
	_, err = fmt.Println(terminal.Printable(made.ID))
	say("%s", describeSnapshot(made))
	return err
}

func describeSnapshot(s *brig.Snapshot) string {
	return fmt.Sprintf("snapshot %s keeps %s (%s) until %s; --snapshot starts from it", s.ID, s.Kept, units.Size(s.Bytes), minute(s.Expires))
}

func minute(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

func (f *snapshotFlags) list(ctx context.Context, runner brig.Runner, asJSON bool) error {
	all, err := runner.Snapshots(ctx, f.owner)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(append([]brig.Snapshot{}, all...))
	case len(all) == 0:
		say("there are no snapshots; one with an owner is listed only with --owner")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tKEPT\tSIZE\tIMAGE\tCREATED\tEXPIRES\tNAME")
	for _, s := range all {
		name := strings.ReplaceAll(oneLine(s.Name), "\t", " ")
		fmt.Fprintln(table, terminal.Printable(strings.Join([]string{
			s.ID, string(s.Kept), units.Size(s.Bytes).String(), cmp.Or(s.Image, "-"), minute(s.Created), minute(s.Expires), name,
		}, "\t")))
	}
	return table.Flush()
}

// remove goes on after a failure, as rm does.
func (f *snapshotFlags) remove(ctx context.Context, runner brig.Runner, ids []string, asJSON bool) (err error) {
	for _, id := range ids {
		if failure := runner.RemoveSnapshot(ctx, id, f.owner); err == nil {
			err = failure
		} else if failure != nil {
			say("%v", failure)
		}
	}
	if err == nil && asJSON {
		return printJSON(map[string]any{"removed": ids})
	}
	return err
}
