package layers

// A layer holds folders, with all beneath them that no longer name claims.
type layer struct {
	name    string
	folders []string
	why     string
}

// layers go from the top down. A package may import its own layer and those below.
var layers = []layer{
	{"benchmarks and test helpers", []string{"bench", "internal/testing"},
		"nothing that is shipped or shown as an example may depend on them"},
	{"programs", []string{"cmd", "examples", "site", "internal/release"},
		"they only call a front end"},
	{"front ends", []string{"local", "internal/cli", "internal/api", "internal/builder", "internal/isolate", "internal/grading/batch"},
		"each translates one way of asking, so nothing below knows how it was asked"},
	{"wiring", []string{"internal/setup"},
		"it alone joins the engine to particular providers"},
	{"the engine", []string{"internal/engine"},
		"admission, the floor and signing happen once, above every provider"},
	{"callers of a Runner", []string{"client", "judge", "exam", "workspace", "internal/api/remote", "internal/api/wire", "internal/grading"},
		"they work with any Runner, and so cannot know the engine"},
	{"sandboxes", []string{"internal/sandbox"},
		"a provider builds a wall, and leaves every decision to the engine"},
	{"what lies outside the wall", []string{"internal/egress", "internal/store"},
		"grants, keys and images are the same for every provider"},
	{"settings", []string{"internal/config", "internal/sandbox/language"},
		"they describe what can be run, and know no provider"},
	{"the launcher", []string{"internal/jail"},
		"it runs with privileges, so an auditor must be able to read it alone"},
	{"receipts", []string{"receipt"},
		"verifying one needs nothing that made it"},
	{"the vocabulary", []string{".", "internal/base"},
		"every other layer speaks it"},
}

// light are the packages for programs that leave the running of code to a daemon.
var light = []string{".", "client", "judge", "exam", "receipt", "workspace"}

// heavy are the folders that those must not link, at any depth, apart from the packages in harmless.
var heavy = []string{"internal/engine", "internal/setup", "internal/sandbox", "internal/jail", "internal/egress"}

var harmless = map[string]string{
	"internal/sandbox/language":   "a judge needs the languages' names and time factors",
	"internal/sandbox/subprocess": "an exam's simulator runs in a confined worker",
	"internal/jail/seccomp":       "that worker's filter",
}
