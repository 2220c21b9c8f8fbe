package judge

import "github.com/brig-sandbox/brig"

// A Submission is a solution, and the terms on which it is judged.
type Submission struct {
	Language string `json:"language,omitempty"`
	Code     string `json:"code,omitempty"`
	// Sources, in place of Code, are a solution of several files.
	Sources []brig.File `json:"sources,omitempty"`
	// Main is the one of Sources that starts the program, where that is not plain. With Code it is the name of Code's
	// file, by which a problem's driver may know it.
	Main string `json:"main,omitempty"`
	// Outputs are for a problem that takes the tests' outputs: each is named as the problem says, or after its test.
	Outputs []brig.File `json:"outputs,omitempty"`
	// Snapshot, in place of all those, is the id of an agent's work, for a problem that has a Command.
	Snapshot string `json:"snapshot,omitempty"`
	// Each limit that is set replaces the problem's. CPU is then multiplied by the language's time factor.
	Limits brig.Limits `json:"limits,omitzero"`

	// MinimumIsolation, Strict and Owner apply to every sandbox, as in a brig.Request.
	MinimumIsolation brig.Tier `json:"min_tier,omitempty"`
	Strict           bool      `json:"strict,omitempty"`
	Owner            string    `json:"owner,omitempty"`
	// Nonce is copied into the receipt.
	Nonce string `json:"nonce,omitempty"`

	// Jobs is how many tests run at once: by default one fewer than the physical cores, and at least one.
	Jobs int `json:"jobs,omitempty"`
	// FailFast leaves out the tests after the first that fails.
	FailFast bool `json:"fail_fast,omitempty"`
	// Progress is given each test as it ends, in order, and one at a time.
	Progress func(Test) `json:"-"`
}

// A Verdict is the judge's finding. Later releases may add verdicts; only Accepted is a pass.
type Verdict string

// The verdicts.
const (
	Accepted     Verdict = "AC"
	WrongAnswer  Verdict = "WA"
	TimeLimit    Verdict = "TLE"
	MemoryLimit  Verdict = "MLE"
	OutputLimit  Verdict = "OLE"
	RuntimeError Verdict = "RE"
	CompileError Verdict = "CE"
	// PartlyCorrect earns some of the points.
	PartlyCorrect Verdict = "PC"
	// Skipped is a group that was not run, because of a failure before it.
	Skipped Verdict = "SK"
	// JudgeError is a fault of the problem's own, such as a checker that crashes. It says nothing of the solution.
	JudgeError Verdict = "JE"
)

// A Result is a judgement.
type Result struct {
	// Verdict is that of the first test that failed, unless the problem has a grader to decide it.
	Verdict Verdict `json:"verdict"`
	// Score is set for a scoring problem, but not after a JudgeError, nor where FailFast left tests out.
	// MaxScore is the most that can be scored, where there is such a bound.
	Score    *float64 `json:"score,omitempty"`
	MaxScore *float64 `json:"max_score,omitempty"`
	// Groups are a scoring problem's, each before those inside it.
	Groups []Group `json:"groups,omitempty"`
	// Message explains a verdict that no test gave.
	Message string `json:"message,omitempty"`
	// Feedback explains a verdict other than Accepted. It and CompileOutput may be shown to the contestant.
	Feedback      string `json:"feedback,omitempty"`
	CompileOutput string `json:"compile_output"`
	// Tests are in the problem's order. They stop at a JudgeError, and with FailFast at any failure.
	// A scoring problem may have some left out after a failure.
	Tests      []Test `json:"tests"`
	TotalTests int    `json:"total_tests"`

	// Tier, Provider and Enforced describe the weakest sandbox that the solution was given.
	Tier     brig.Tier                       `json:"tier"`
	Provider string                          `json:"provider"`
	Enforced map[brig.Limit]brig.Enforcement `json:"enforced"`
	// Limits are what each test was held to; those that are zero took the Runner's defaults.
	Limits brig.Limits `json:"limits"`
	// Notes are for the problem's author, such as where the time limit came from.
	Notes []string `json:"notes,omitempty"`

	ProblemSHA256 string `json:"problem_sha256"`
	CodeSHA256    string `json:"code_sha256"`
	// FilesSHA256 covers the submission's Sources and Outputs.
	FilesSHA256 string `json:"files_sha256,omitempty"`
	// SnapshotSHA256 is that of the work that was graded.
	SnapshotSHA256 string `json:"snapshot_sha256,omitempty"`
	// Receipt covers all of the above but the messages, feedback and notes, and so gives no answer away.
	Receipt *brig.Receipt `json:"receipt"`
}

// A Group is tests that are scored together.
type Group struct {
	Name     string   `json:"name"`
	Verdict  Verdict  `json:"verdict"`
	Score    float64  `json:"score"`
	MaxScore *float64 `json:"max_score,omitempty"`
}

// A Test is the judgement of one input.
type Test struct {
	Name    string     `json:"name"`
	Verdict Verdict    `json:"verdict"`
	Usage   brig.Usage `json:"usage"`
	// Score is set where the test has points of its own.
	Score *float64 `json:"score,omitempty"`
	// Message is the first difference, the checker's comment or how the solution ended, and Stderr is an
	// excerpt from a failed solution's. Both can give away a secret test: do not show them to contestants.
	Message string `json:"message,omitempty"`
	Stderr  string `json:"stderr,omitempty"`
	// Feedback holds only what the contestant may see.
	Feedback string `json:"feedback,omitempty"`
}
