package main

import (
	"errors"
	"strings"
	"testing"
)

func TestRowsHoldMedianTailAndRatio(t *testing.T) {
	var table table
	table.add("base", 3, 1, 2)
	descending := make([]float64, 200)
	for i := range descending {
		descending[i] = float64(200 - i)
	}
	table.add("other", descending...)
	if got, want := table.row("other"), (row{Name: "other", N: 200, Median: 100.5, P99: 198, Ratio: 50.25}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestContendersTakeTurnsAndWarmUpIsNotCounted(t *testing.T) {
	var turns string
	counting := func(name string) contender {
		return contender{name: name, value: func() (float64, error) {
			turns += name
			return float64(strings.Count(turns, name)), nil
		}}
	}
	b := &bench{ctx: t.Context(), n: 5}
	if got := b.sample("", "", counting("a"), counting("b")).row("a"); got.N != 5 || got.Median != 4 {
		t.Errorf("want the runs 2 to 6, got %+v", got)
	}
	if strings.Contains(turns, "aaa") || strings.Contains(turns, "bbb") {
		t.Errorf("the order was %s", turns)
	}
}

func TestTargets(t *testing.T) {
	var b bench
	b.atMost("", 2, 2)
	if b.atLeast("", 2, 2); b.outcome.missed() {
		t.Error("a value on its bound misses")
	}
	b.atMost("", 3, 2)
	if b.atLeast("", 1, 2); b.outcome.Targets[2].Met || b.outcome.Targets[3].Met || !b.outcome.missed() {
		t.Errorf("got %+v", b.outcome.Targets)
	}
}

func TestAFailedRunEndsTheScenarioWithoutAFigure(t *testing.T) {
	b := &bench{ctx: t.Context(), n: 2}
	cleaned := false
	err := b.play(scenario{run: func(b *bench) error {
		b.cleanup(func() { cleaned = true })
		b.compare("", contender{name: "broken", run: func() error { return errors.New("no") }})
		return nil
	}})
	if err == nil || err.Error() != "broken: no" || !cleaned || len(b.outcome.Tables) > 0 {
		t.Errorf("error %v, cleaned %t, tables %v", err, cleaned, b.outcome.Tables)
	}
}
