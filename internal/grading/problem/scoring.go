package problem

// Scoring says how a problem's tests add up to a score.
type Scoring struct {
	// Root's score is the submission's. A test that is in no group is run, and counts only towards the verdict.
	Root Group `json:"root"`
	// Grader is the program that CustomGrader runs.
	Grader *Program `json:"grader,omitempty"`
	// PointsOutOf, if set, makes the points of a testlib checker a share of the test's: 100 for per cent, and 1 for a
	// fraction. Otherwise they are the test's score as they stand.
	PointsOutOf float64 `json:"points_out_of,omitempty"`
	// Minimise is set where a lower score is a better one.
	Minimise bool `json:"minimise,omitempty"`
}

// A Group is tests and further groups, its members, that are scored together.
type Group struct {
	// Name is unique in the problem. Only the root's may be empty.
	Name string `json:"name"`
	// Tests are indexes in the manifest's. A test may be in several groups, and is run once.
	Tests  []int   `json:"tests,omitempty"`
	Groups []Group `json:"groups,omitempty"`
	// Requires names groups that end before this one begins. Unless each passes, this one is not run, and scores 0.
	Requires  []string    `json:"requires,omitempty"`
	Aggregate Aggregation `json:"aggregate"`
	// Points is what the group is worth under Min, Mul, Threshold and PassFail.
	Points    float64 `json:"points,omitempty"`
	Threshold float64 `json:"threshold,omitempty"`
	// Least and Most, if set, bound the score: one outside them is a judge error. Without Most, the most that the
	// group can score follows from its members.
	Least *float64 `json:"least,omitempty"`
	Most  *float64 `json:"most,omitempty"`
	// Flags are a grader's arguments.
	Flags []string `json:"flags,omitempty"`
	// Break leaves out the members after the first that fails. Members go in the order of their first tests.
	Break bool `json:"break,omitempty"`
}

// An Aggregation makes a group's score from its members'. A member's share is the part of its points that it
// earned: for a test, 1 or 0 unless a checker gives another number.
type Aggregation string

// The aggregations.
const (
	Total     Aggregation = "sum"       // the total of the scores
	Lowest    Aggregation = "lowest"    // the least of the scores
	Min       Aggregation = "min"       // Points times the least share
	Mul       Aggregation = "mul"       // Points times the product of the shares
	Threshold Aggregation = "threshold" // Points if every share is above 0 and at most Threshold
	PassFail  Aggregation = "pass-fail" // Points if every member passes
	// The graders of the legacy ICPC format give the group's verdict as well as its score.
	DefaultGrader Aggregation = "default-grader"
	CustomGrader  Aggregation = "custom-grader"
)

// Worth is what a test adds to a score.
type Worth struct {
	// Points is the score of a test that is accepted, unless a checker gives it a share of them or a score of its
	// own. Under Min, Mul, Threshold and PassFail only the share counts, and Points may be 0.
	Points float64 `json:"points,omitempty"`
	// Open lets a checker's score exceed Points, and Unbounded also requires the checker to give one.
	Open      bool `json:"open,omitempty"`
	Unbounded bool `json:"unbounded,omitempty"`
	// Rejected is the score of a test that fails.
	Rejected float64 `json:"rejected,omitempty"`
}
