package exam_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/local"
)

// Each tick the controller reads the state of a cart with a pole on it, and answers with a force.
// The same answers give the same trajectory, and so the same fingerprint, on any machine.
func Example() {
	runner, err := local.New(local.WithProviders("quickjs"))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()

	const controller = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
		const [x, v, theta, omega] = line.split(" ").map(Number);
		console.log(40 * theta + 5 * omega + x + v);
	});`
	res, err := exam.Run(context.Background(), runner, exam.Named("cartpole"), exam.Submission{
		Request: brig.Request{Language: "javascript", Code: controller, Limits: brig.Limits{CPU: time.Minute, Wall: 3 * time.Minute}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("passed: %t, after %d ticks\n", res.Passed, res.Ticks)
	fmt.Println(res.Fingerprint)
	// Output:
	// passed: true, after 2000 ticks
	// 63cfd676924a3896127d60c97333677f3b3c804dd764dba001121f6c234a937f
}
