// Command try-four-fixes prepares a repository once, tries four fixes in four forks, and keeps the one that passes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/local"
	"github.com/brig-sandbox/brig/workspace"
)

// The fixes, as a model might propose them. Each replaces what median returns.
var fixes = []string{
	"ordered[middle - 1]",
	"(ordered[middle - 1] + ordered[middle]) / 2",
	"(ordered[middle] + ordered[~middle]) / 2",
	"sum(ordered) / len(ordered)",
}

func main() {
	apply := flag.Bool("apply", false, "change the project, and not only print the patch")
	flag.Parse()
	runner, err := connect()
	if err == nil {
		err = errors.Join(repair(context.Background(), runner, "project", *apply, os.Stdout), runner.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func connect() (brig.Runner, error) {
	if url := os.Getenv("BRIG_URL"); url != "" {
		return client.New(url)
	}
	return local.New(local.WithProviders("native"))
}

func repair(ctx context.Context, runner brig.Runner, dir string, apply bool, out io.Writer) (err error) {
	prepared, err := prepare(ctx, runner, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runner.RemoveSnapshot(ctx, prepared.ID, "")) }()

	results, errs := make([]*brig.Result, len(fixes)), make([]error, len(fixes))
	var forks sync.WaitGroup
	for i, fix := range fixes {
		forks.Go(func() {
			// A fork's changes are told from its snapshot, so what the preparation made is not among them.
			results[i], errs[i] = runner.Run(ctx, brig.Request{
				Snapshot: prepared.ID, Changes: true, Language: "bash", Args: []string{fix},
				Code: `sed -i "s|return .*|return $1|" stats.py && python3 -B -m unittest`,
			})
		})
	}
	forks.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}

	var winner *brig.Result
	for i, res := range results {
		if fmt.Fprintf(out, "%-5s %s\n", res.Status, fixes[i]); res.Status == brig.OK && winner == nil {
			winner = res
		}
	}
	if winner == nil {
		return errors.New("no fix passes the tests")
	}
	if err := workspace.Patch(out, dir, winner.Changes); err != nil || !apply {
		return err
	}
	return workspace.Apply(dir, winner.Changes)
}

// prepare uploads the project, which works with a daemon too. A local Runner also takes SessionRequest.Workspace.
func prepare(ctx context.Context, runner brig.Runner, dir string) (_ *brig.Snapshot, err error) {
	tree, err := workspace.Upload(ctx, runner, "", dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, runner.RemoveSnapshot(ctx, tree.ID, "")) }()
	session, err := runner.OpenSession(ctx, brig.SessionRequest{Snapshot: tree.ID})
	if err != nil {
		return nil, err
	}
	defer session.Close(ctx)
	res, err := session.Run(ctx, brig.Request{Argv: []string{"python3", "prepare.py"}})
	if err != nil {
		return nil, err
	}
	if res.Status != brig.OK {
		return nil, fmt.Errorf("the preparation ended with %s: %s", res.Status, res.Stderr)
	}
	return session.Snapshot(ctx, brig.SnapshotRequest{Name: "prepared"})
}
