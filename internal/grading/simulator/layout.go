// Package simulator runs an exam's WebAssembly module. docs/how-to/exams.md defines the ABI.
package simulator

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

// What a simulator may ask for.
const (
	MaxModuleBytes = 16 << 20
	maxMemoryBytes = 128 << 20
	maxTextBytes   = 8 << 10
	maxColumns     = 64
	maxValues      = 1 << 20 // in a whole trajectory
)

const abiVersion = 1

// A Simulator is one episode. It is not safe for concurrent use.
type Simulator interface {
	// Start sets up the scenario that key stands for.
	Start(key [32]byte) (Layout, Moment, error)
	Step(actions []float64) (Moment, error)
	Close()
}

// A Moment is the world between two ticks. Its State lasts until the next step.
type Moment struct {
	// State is the observed values, then the hidden ones.
	State []float64
	// Failure, if not empty, is why the grader fails the controller.
	Failure string
	Over    bool
}

// A Layout is a simulator's description of itself. Package exam repeats it for the public.
type Layout struct {
	ABI      int      `json:"abi"`
	Ticks    int      `json:"ticks"`
	TickMS   float64  `json:"tick_ms"`
	Observed []Column `json:"observed"`
	Hidden   []Column `json:"hidden"`
	Actions  []Column `json:"actions"`
	Scene    string   `json:"scene"`
}

// A Column is one value of a row.
type Column struct {
	Name string `json:"name"`
	Unit string `json:"unit"`
}

func parseLayout(text string) (l Layout, err error) {
	if err := strictjson.Unmarshal([]byte(text), &l); err != nil && l.ABI <= abiVersion {
		return l, fmt.Errorf("describe does not return a layout in JSON: %w", err)
	}
	return l, l.check()
}

func (l Layout) check() error {
	columns := slices.Concat(l.Observed, l.Hidden, l.Actions)
	switch {
	case l.ABI != abiVersion:
		return fmt.Errorf(`its layout has "abi": %d, and this brig knows version %d`, l.ABI, abiVersion)
	case len(l.Observed) == 0 || len(l.Actions) == 0 || len(columns) > maxColumns:
		return fmt.Errorf("its layout needs an observed value and an action, and may have %d columns in all", maxColumns)
	case slices.ContainsFunc(columns, func(c Column) bool { return c.Name == "" }):
		return errors.New("a column of its layout has no name")
	case l.Ticks < 1 || l.Ticks > maxValues/len(columns):
		return fmt.Errorf("its layout has %d ticks: with %d columns it may have 1 to %d", l.Ticks, len(columns), maxValues/len(columns))
	case l.TickMS < 1e-6 || l.TickMS > 1e12:
		return errors.New("its layout needs a tick_ms between 1e-6 and 1e12")
	}
	return nil
}

func (l Layout) stateSize() int { return len(l.Observed) + len(l.Hidden) }

// checkState refuses NaN, whose bits differ from one processor to another.
func (l Layout) checkState(state []float64) error {
	if len(state) != l.stateSize() {
		return errors.New("its state does not match its layout")
	}
	for i, value := range state {
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("its value %q became %v", slices.Concat(l.Observed, l.Hidden)[i].Name, value)
		}
	}
	return nil
}
