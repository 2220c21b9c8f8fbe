// Command fix-a-project runs a project's tests in a sandbox, fixes the project there, and prints the patch.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/local"
	"github.com/brig-sandbox/brig/workspace"
)

// The commands, as a coding agent would send them.
var (
	test = []string{"python3", "-m", "pytest", "--quiet", "--tb=no", "dateutil/test/test_parser.py"}
	edit = []string{"sed", "-i", `s/^import collections$/&.abc/; s/collections\.Callable/collections.abc.Callable/`, "dateutil/parser.py"}
)

func main() {
	provider := flag.String("provider", "native", "the provider's `name`")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: fix-a-project [-provider NAME] DIRECTORY >fix.patch")
	}
	runner, err := local.New(local.WithProviders(*provider))
	if err == nil {
		err = errors.Join(fix(context.Background(), runner, flag.Arg(0), os.Stdout, os.Stderr), runner.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func fix(ctx context.Context, runner brig.Runner, project string, patch, progress io.Writer) (err error) {
	session, err := runner.OpenSession(ctx, brig.SessionRequest{
		Image: "fix-a-project", Workspace: project, MinimumIsolation: brig.TierContainer,
		Limits: brig.Limits{CPU: 2 * time.Minute, Wall: 5 * time.Minute},
	})
	if err != nil {
		return err
	}
	defer func() {
		_, closeErr := session.Close(ctx)
		err = errors.Join(err, closeErr)
	}()

	res, err := session.Run(ctx, brig.Request{Argv: test})
	if err != nil {
		return err
	}
	fmt.Fprintln(progress, "before:", tally(res))
	for _, argv := range [][]string{edit, test} {
		if res, err = session.Run(ctx, brig.Request{Argv: argv}); err != nil {
			return err
		}
		if res.Status != brig.OK {
			return fmt.Errorf("%s: %s: %q", argv[0], res.Status, res.Stdout+res.Stderr)
		}
	}
	fmt.Fprintln(progress, "after:", tally(res))

	changes, err := session.Changes(ctx)
	if err != nil {
		return err
	}
	for _, change := range changes {
		// The code chose the name, so it is printed with its control characters escaped.
		fmt.Fprintln(progress, change.Kind, strings.Trim(fmt.Sprintf("%q", change.File.Path), `"`))
	}
	return workspace.Patch(patch, project, changes)
}

// tally picks the counts out of pytest's report.
func tally(res *brig.Result) string {
	return strings.Join(regexp.MustCompile(`\d+ (failed|passed)`).FindAllString(res.Stdout, -1), ", ")
}
