package exam

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading/simulator"
)

const maxAnswerBytes = 4096

// An episode turns answers into a trajectory and a grade. It knows nothing of time or of processes.
type episode struct {
	world  simulator.Simulator
	now    simulator.Moment
	layout Layout

	tick       int
	over       bool
	actions    []float64
	trajectory []byte

	// These describe the first failure.
	failedAt int
	cause    Cause
	message  string
}

func newEpisode(world simulator.Simulator, now simulator.Moment, l Layout) *episode {
	return &episode{world: world, now: now, layout: l, actions: make([]float64, len(l.Actions)), trajectory: make([]byte, 0, l.Ticks*l.rowBytes())}
}

// observe appends the line for this tick. Each number reads back as exactly the same float64.
func (e *episode) observe(line []byte) []byte {
	for _, value := range e.now.State[:len(e.layout.Observed)] {
		line = append(strconv.AppendFloat(line, value, 'g', -1, 64), ' ')
	}
	line[len(line)-1] = '\n'
	return line
}

// answer plays one tick. An error is the simulator's fault.
func (e *episode) answer(line []byte) (err error) {
	if err := parseAnswer(line, e.actions); err != nil {
		e.fail(BadAnswer, "%v", err)
		e.over = true
		return nil
	}
	for _, values := range [][]float64{e.now.State, e.actions} {
		for _, value := range values {
			e.trajectory = binary.LittleEndian.AppendUint64(e.trajectory, math.Float64bits(value))
		}
	}
	if e.now, err = e.world.Step(e.actions); err != nil {
		e.over = true
		return fault.New(brig.ErrInternal, "the simulator failed at tick %d: %w", e.tick, err)
	}
	if e.tick++; e.now.Failure != "" {
		e.fail(FailedTask, "%s", e.now.Failure)
	}
	e.over = e.now.Over || e.tick == e.layout.Ticks
	return nil
}

func parseAnswer(line []byte, actions []float64) error {
	if len(line) > maxAnswerBytes {
		return fmt.Errorf("the controller answered with a line of more than %d bytes", maxAnswerBytes)
	}
	count := 0
	for word := range bytes.FieldsSeq(line) {
		value, err := strconv.ParseFloat(string(word), 64)
		switch {
		case errors.Is(err, strconv.ErrSyntax):
			return fmt.Errorf("the controller answered %.60q, and an answer is only numbers with spaces between them: log to stderr", bytes.TrimSpace(line))
		case math.IsNaN(value) || math.IsInf(value, 0):
			return fmt.Errorf("the controller answered %.60q, which is not finite", word)
		case count < len(actions):
			actions[count] = value
		}
		count++
	}
	if count != len(actions) {
		return fmt.Errorf("the controller answered with %s, and the exam takes %d", english.Plural(count, "number", ""), len(actions))
	}
	return nil
}

func (e *episode) fail(cause Cause, format string, args ...any) {
	if e.cause == "" {
		e.failedAt, e.cause, e.message = e.tick, cause, fmt.Sprintf(format, args...)
	}
}

func (e *episode) result() *Result {
	res := &Result{
		Passed: e.cause == "", Cause: e.cause, Message: e.message,
		Fingerprint: dsse.Sum(e.trajectory), Ticks: e.tick, Layout: e.layout, Trajectory: e.trajectory,
	}
	if !res.Passed {
		res.FailedAtTick, res.FailedAt = new(e.failedAt), new(float64(e.failedAt)*e.layout.TickMS/1000)
	}
	return res
}
