// Command app is a program of another module that embeds brig.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/local"
)

func main() {
	run("native", brig.Request{Language: "bash", Code: "echo $((6 * 7))", MinimumIsolation: brig.TierContainer})
	run("quickjs", brig.Request{Language: "javascript", Code: "console.log(6 * 7)"})
}

func run(provider string, req brig.Request) {
	runner, err := local.New(local.WithProviders(provider))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()
	res, err := runner.Run(context.Background(), req)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(res.Provider, " ", res.Tier, " ", res.Status, " ", res.Stdout)
}
