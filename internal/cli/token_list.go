package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/internal/store/tokens"
	"github.com/brig-sandbox/brig/internal/store/usage"
)

// A listedCaller has no time if its token is not in this home.
type listedCaller struct {
	brig.CallerUsage
	Created time.Time `json:"created,omitzero"`
	Admin   bool      `json:"admin"`
}

func tokenListCommand(a *app) *cobra.Command {
	var url string
	cmd := &cobra.Command{Use: "list", Short: "List the callers, when each was added, and what each has used", RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return misuse(cmd, "write it as: brig token list")
		}
		store, err := tokens.Open("")
		if err != nil {
			return err
		}
		entries, unread := store.List()
		var used []brig.CallerUsage
		if url != "" {
			if used, err = askUsage(cmd.Context(), url); err != nil {
				return err
			}
		} else {
			used, err = a.storedUsage(cmd.Context(), entries)
		}
		listed := joinCallers(entries, used)
		if failed := errors.Join(unread, err); !a.json {
			return errors.Join(printCallers(listed, err == nil), failed)
		} else if failed != nil {
			return failed
		}
		return printJSON(listed)
	}}
	cmd.Flags().StringVar(&url, "url", "", "take the usage from the daemon or gateway at `URL`, with an admin's token in $BRIG_TOKEN")
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}

func askUsage(ctx context.Context, url string) ([]brig.CallerUsage, error) {
	c, err := client.New(url)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	activity, err := activityOf(ctx, c)
	if err != nil {
		return nil, err
	} else if !activity.Admin {
		return nil, fault.Hint(fault.New(brig.ErrForbidden, "the caller %q is no admin", activity.Caller),
			`"brig ps --json" has its own usage, and "brig token add --admin NAME" makes an admin`)
	}
	return activity.Callers, nil
}

// storedUsage is what this home's daemon has saved, and what its store of snapshots holds.
func (a *app) storedUsage(ctx context.Context, entries []tokens.Entry) ([]brig.CallerUsage, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	if s.Quotas, err = usage.QuotasIn(s.File); err != nil {
		return nil, err
	}
	snapshots, err := setup.Snapshots(s, nil)
	if err != nil {
		return nil, err
	}
	callers := make([]caller.Identity, len(entries))
	for i, e := range entries {
		callers[i] = e.Identity()
	}
	used, err := usage.Read(s.Home, s.Quotas, callers)
	for i := 0; err == nil && i < len(used); i++ {
		var stored []*snapshot.Summary
		if stored, err = snapshots.Summarize(ctx, snapshot.Survey{Only: &callers[i]}); err == nil {
			used[i].Snapshots, used[i].SnapshotBytes, used[i].Quota.SnapshotBytes = stored[0].Count, stored[0].Bytes, snapshots.QuotaOf(callers[i].Name)
		}
	}
	return used, err
}

func joinCallers(entries []tokens.Entry, used []brig.CallerUsage) []listedCaller {
	listed := []listedCaller{}
	for _, e := range entries {
		listed = append(listed, listedCaller{brig.CallerUsage{Caller: e.Name}, e.Created, e.Admin})
	}
	for _, u := range used {
		if i := slices.IndexFunc(listed, func(l listedCaller) bool { return l.Caller == u.Caller }); i >= 0 {
			listed[i].CallerUsage = u
		} else {
			listed = append(listed, listedCaller{CallerUsage: u})
		}
	}
	return listed
}

// printCallers has no heading, so that each line is a caller. A figure with a quota is followed by it.
func printCallers(listed []listedCaller, withUsage bool) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	seconds := func(millis float64) string {
		return time.Duration(millis * float64(time.Millisecond)).Round(10 * time.Millisecond).String()
	}
	held := func(name string, used, most int64) string {
		if most == 0 {
			return name + "=" + compact(used)
		}
		return name + "=" + compact(used) + "/" + compact(most)
	}
	for _, l := range listed {
		cells := []string{cell(l.Caller), "-", "caller"}
		if !l.Created.IsZero() {
			cells[1] = l.Created.Format(time.RFC3339)
		}
		if l.Admin {
			cells[2] = "admin"
		}
		if q := l.Quota; withUsage {
			cells = append(cells, fmt.Sprint("runs=", l.Runs), "cpu="+seconds(l.CPUMillis), "traffic="+compact(l.TrafficBytes),
				held("memory", l.MemoryBytes, q.MemoryBytes), held("disk", l.DiskBytes, q.DiskBytes), held("snapshots", l.SnapshotBytes, q.SnapshotBytes))
			if q.CPUMillis > 0 {
				cells = append(cells, "period_cpu="+seconds(l.PeriodCPUMillis)+"/"+seconds(q.CPUMillis))
			}
			if q.TrafficBytes > 0 {
				cells = append(cells, held("period_traffic", l.PeriodTrafficBytes, q.TrafficBytes))
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
