package judge_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
	"github.com/brig-sandbox/brig/local"
)

// The problem is a folder of inputs and answers. This solution adds in 32 bits, which the last test exceeds.
func Example() {
	runner, err := local.New(local.WithProviders("quickjs"))
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()

	problem, err := judge.Load("../examples/judge/sum", judge.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	defer problem.Close()

	res, err := judge.Run(context.Background(), runner, problem, judge.Submission{
		Language: "javascript",
		Code: `const [a, b] = require("fs").readFileSync(0, "utf8").split(" ").map(Number);
			console.log((a + b) | 0);`,
		Limits: brig.Limits{CPU: 10 * time.Second},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, test := range res.Tests {
		fmt.Println(test.Name, test.Verdict)
	}
	fmt.Printf("%s: %s\n", res.Verdict, res.Feedback)
	// Output:
	// 1 AC
	// 2 AC
	// 10 WA
	// WA: test 3 of 3: the output is wrong
}
