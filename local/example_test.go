package local_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/local"
)

func Example() {
	runner, err := local.New(local.WithProviders("quickjs"))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()

	res, err := runner.Run(context.Background(), brig.Request{Language: "javascript", Code: "console.log(6 * 7)"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s behind a %s wall: %s", res.Status, res.Tier, res.Stdout)
	// Output: ok behind a process wall: 42
}

// What the code did is a result, even when it was stopped.
func Example_limits() {
	runner, err := local.New(local.WithProviders("quickjs"))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()

	res, err := runner.Run(context.Background(), brig.Request{
		Language: "javascript", Code: "for (;;);", Limits: brig.Limits{Wall: 100 * time.Millisecond},
	})
	fmt.Println(res.Status, err)
	// Output: wall_limit <nil>
}

// Below the floor nothing runs, and the error says so.
func ExampleWithMinimumIsolation() {
	runner, err := local.New(local.WithProviders("quickjs"), local.WithMinimumIsolation(brig.TierKernel))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()

	_, err = runner.Run(context.Background(), brig.Request{Language: "javascript", Code: "console.log(6 * 7)"})
	fmt.Println(errors.Is(err, brig.ErrInsufficientIsolation), brig.NothingRan(err))
	fmt.Println(err)
	// Output:
	// true true
	// nothing ran: the floor is "kernel" and the strongest provider here is "process"
}
