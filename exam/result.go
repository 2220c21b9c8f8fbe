package exam

import (
	"strings"

	"github.com/brig-sandbox/brig"
)

// A Submission is a controller, and the scenario to try it in.
type Submission struct {
	// Request is the controller. It may have no Stdin, Live or Collect. One answer may take a third of
	// its wall limit.
	brig.Request
	// Seed is any text, and fixes the scenario. Without it one is drawn, which nobody can guess.
	Seed string `json:"seed,omitempty"`
}

// A Cause says why a controller failed. Later releases may add causes.
type Cause string

// The causes.
const (
	FailedTask   Cause = "task" // the simulator's grader failed it
	BadAnswer    Cause = "bad_answer"
	Stalled      Cause = "stalled"
	Unflushed    Cause = "unflushed" // it stalled, and its answer lacked a flush or a newline
	Exited       Cause = "exited"    // with code 0, before the exam was over
	Crashed      Cause = "crashed"
	ReachedLimit Cause = "limit"
	CompileError Cause = "compile_error"
)

// A Result is how a controller did. Its receipt vouches for every other field.
type Result struct {
	Exam   string `json:"exam"`
	Passed bool   `json:"passed"`
	// FailedAt, in simulated seconds, FailedAtTick, from zero, Cause and Message describe the first failure.
	FailedAt     *float64 `json:"failed_at_s,omitempty"`
	FailedAtTick *int     `json:"failed_at_tick,omitempty"`
	Cause        Cause    `json:"cause,omitempty"`
	Message      string   `json:"message,omitempty"`

	// Fingerprint is the SHA-256 of Trajectory, in hex.
	Fingerprint string `json:"fingerprint"`
	// Ticks counts the rows of Trajectory.
	Ticks int `json:"ticks"`

	Tier     brig.Tier                       `json:"tier"`
	Provider string                          `json:"provider"`
	Enforced map[brig.Limit]brig.Enforcement `json:"enforced"`
	Usage    brig.Usage                      `json:"usage"`
	// Stderr is the controller's log, or the compiler's complaint.
	Stderr string `json:"stderr"`

	CodeSHA256      string `json:"code_sha256"`
	SimulatorSHA256 string `json:"simulator_sha256"`
	// Scenario is a random salt, a colon and the seed. The receipt holds only its digest, ScenarioSHA256.
	Scenario       string `json:"scenario,omitempty"`
	ScenarioSHA256 string `json:"scenario_sha256"`
	// SeedDrawn is false where the caller chose the seed.
	SeedDrawn bool `json:"seed_drawn"`

	Layout Layout `json:"layout"`
	// Trajectory has a row of little-endian float64 for each tick that was answered: the observed and the
	// hidden values before the step, then the actions as the controller gave them.
	Trajectory []byte `json:"trajectory_base64"`

	Receipt *brig.Receipt `json:"receipt"`
}

// Seed returns the seed that repeats the scenario.
func (r *Result) Seed() string {
	_, seed, _ := strings.Cut(r.Scenario, ":")
	return seed
}

// A Layout describes a simulator's ticks, and the columns of a trajectory.
type Layout struct {
	// Ticks is the most that an episode has.
	Ticks    int      `json:"ticks"`
	TickMS   float64  `json:"tick_ms"`
	Observed []Column `json:"observed"`
	Hidden   []Column `json:"hidden"`
	Actions  []Column `json:"actions"`
	// Scene names the replay's animation.
	Scene string `json:"scene"`
}

// A Column is one value of each tick.
type Column struct {
	Name string `json:"name"`
	Unit string `json:"unit"`
}

func (l Layout) rowBytes() int { return 8 * (len(l.Observed) + len(l.Hidden) + len(l.Actions)) }
