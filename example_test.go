package brig_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/local"
)

// What the code did is a result. An error means that brig did not do its job.
func Example() {
	runner, err := local.New(local.WithProviders("quickjs"))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()
	ctx := context.Background()

	req := brig.Request{Language: "javascript", Code: "console.log(6 * 7); process.exit(3)"}
	res, err := runner.Run(ctx, req)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("status %s, exit code %d, tier %s: %s", res.Status, res.ExitCode, res.Tier, res.Stdout)

	req.MinimumIsolation = brig.TierVM
	if _, err := runner.Run(ctx, req); errors.Is(err, brig.ErrInsufficientIsolation) {
		fmt.Println(err)
	}
	// Output:
	// status error, exit code 3, tier process: 42
	// nothing ran: the floor is "vm" and the strongest provider here is "process"
}

// A session keeps its files and variables between calls.
func ExampleSession() {
	runner, err := local.New(local.WithProviders("quickjs"))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()
	ctx := context.Background()

	session, err := runner.OpenSession(ctx, brig.SessionRequest{})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(ctx)
	if err := session.WriteFile(ctx, "n.txt", strings.NewReader("40")); err != nil {
		log.Fatal(err)
	}
	for _, cell := range []string{`let n = Number(require("fs").readFileSync("n.txt", "utf8")); n`, "n + 2"} {
		res, err := session.Run(ctx, brig.Request{Language: "javascript", Code: cell})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(res.Value)
	}
	// Output:
	// 40
	// 42
}

// Each run from a snapshot gets its own copy of the session's files.
func ExampleSnapshot() {
	home, err := os.MkdirTemp("", "brig")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)
	runner, err := local.New(local.WithProviders("quickjs"), local.WithHome(home))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()
	ctx := context.Background()

	session, err := runner.OpenSession(ctx, brig.SessionRequest{})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(ctx)
	if err := session.WriteFile(ctx, "log.txt", strings.NewReader("prepared")); err != nil {
		log.Fatal(err)
	}
	snapshot, err := session.Snapshot(ctx, brig.SnapshotRequest{})
	if err != nil {
		log.Fatal(err)
	}
	for _, word := range []string{"left", "right"} {
		res, err := runner.Run(ctx, brig.Request{
			Snapshot: snapshot.ID, Changes: true,
			Language: "javascript", Code: `require("fs").appendFileSync("log.txt", ", " + process.argv[2])`, Args: []string{word},
		})
		if err != nil {
			log.Fatal(err)
		}
		for _, c := range res.Changes {
			fmt.Printf("%s %s: %s\n", c.Kind, c.File.Path, c.File.Content())
		}
	}
	// Output:
	// modified log.txt: prepared, left
	// modified log.txt: prepared, right
}
