package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
)

// The client checks each result against its receipt before it returns it.
func Example() {
	// For a daemon of your own, these come from "brig serve", "brig token add" and "brig key".
	url, token, publicKey, stop := startDaemon()
	defer stop()

	runner, err := client.New(url, client.WithToken(token), client.WithPublicKey(publicKey))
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
