// Command bench measures brig beside a bare fork and exec, and beside the other sandboxes that it is
// pointed at. Contenders take turns, so that they meet the same machine, and the figures to quote are ratios.
//
//	go run ./bench -list
//	go run ./bench -isolate /usr/local/bin/isolate launch command
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A scenario is one question.
type scenario struct {
	name, about string
	// rounds is how often each contender runs, unless -n says otherwise.
	rounds int
	run    func(*bench) error
}

var scenarios = append([]scenario{
	{"compile-again", "a compiled program's first run, and a repeated one", 5, compileCache},
	{"javascript", "a one-line script and a loop on each JavaScript engine", 30, javaScriptEngines},
}, linuxScenarios...)

var (
	roundsFlag   = flag.Int("n", 0, "rounds of each comparison (default: each scenario's own)")
	spacingFlag  = flag.Duration("spacing", 5*time.Millisecond, "pause before each run; 0 is back to back")
	durationFlag = flag.Duration("duration", 3*time.Second, "how long each contender is sustained")
	jsonFlag     = flag.Bool("json", false, "print one JSON document")
	checkFlag    = flag.Bool("check", false, "exit with 1 if a target is missed")
	listFlag     = flag.Bool("list", false, "list the scenarios")
)

func main() { os.Exit(run()) }

func run() int {
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./bench [flags] [scenario...]")
		flag.PrintDefaults()
	}
	var names []string
	for flag.Parse(); flag.NArg() > 0; _ = flag.CommandLine.Parse(flag.Args()[1:]) { // a bad flag exits
		names = append(names, flag.Arg(0))
	}
	slices.SortFunc(scenarios, func(a, b scenario) int { return strings.Compare(a.name, b.name) })
	if *listFlag {
		for _, s := range scenarios {
			fmt.Printf("%-20s %s\n", s.name, s.about)
		}
		return 0
	}
	chosen, err := choose(names)
	if err == nil && (*roundsFlag < 0 || *durationFlag <= 0) {
		err = fmt.Errorf("-n and -duration must be positive")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return runAll(ctx, chosen)
}

func choose(names []string) (chosen []scenario, err error) {
	if len(names) == 0 {
		return scenarios, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown scenario %q: -list shows them", name)
		}
		chosen = append(chosen, scenarios[i])
	}
	return chosen, nil
}

func runAll(ctx context.Context, chosen []scenario) (exit int) {
	work, err := newWorkspace()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		return 1
	}
	defer os.RemoveAll(work)
	report := report{Version: 1, Machine: thisMachine(), SpacingMS: milliseconds(*spacingFlag)}
	if !*jsonFlag {
		fmt.Printf("%s; %v between runs\n", report.Machine, *spacingFlag)
	}
	for _, s := range chosen {
		b := &bench{ctx: ctx, n: cmp.Or(*roundsFlag, s.rounds, 100), work: work, outcome: outcome{Name: s.name}}
		if err := b.play(s); err != nil {
			b.outcome.Error, exit = err.Error(), 1
		}
		if *checkFlag && b.outcome.missed() {
			exit = 1
		}
		if report.Scenarios = append(report.Scenarios, b.outcome); !*jsonFlag {
			b.outcome.print(os.Stdout, s.about)
		}
		if ctx.Err() != nil {
			break
		}
	}
	if *jsonFlag && json.NewEncoder(os.Stdout).Encode(report) != nil {
		return 1
	}
	return exit
}
