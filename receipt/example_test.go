package receipt_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/local"
	"github.com/brig-sandbox/brig/receipt"
)

// A receipt ties a result to its request, so a change to either is found.
func Example() {
	runner, err := local.New(local.WithProviders("quickjs"))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()
	ctx := context.Background()

	// For another machine's results, get the key from its operator, who prints it with "brig key".
	info, err := runner.Info(ctx)
	if err != nil {
		log.Fatal(err)
	}
	keys, err := receipt.ParseKeys([]byte(info.PublicKey))
	if err != nil {
		log.Fatal(err)
	}

	// The nonce keeps an earlier answer to the same code from passing.
	req := brig.Request{Language: "javascript", Code: "console.log(6 * 7)", Nonce: rand.Text()}
	res, err := runner.Run(ctx, req)
	if err != nil {
		log.Fatal(err)
	}
	record, err := keys.VerifyRun(req, res)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(record.Kind, record.Result.Status, record.Sandbox.Tier)

	res.Stdout = "43\n"
	_, err = keys.VerifyRun(req, res)
	fmt.Println(err)
	// Output:
	// run ok process
	// verification failed: the result's stdout is not what the receipt records
}
