package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// scriptCommands are what transcripts have beside testscript's own. Add to them from an init function.
var scriptCommands = map[string]func(ts *testscript.TestScript, negated bool, args []string){
	"exits": exitsCommand,
	"json":  jsonCommand,
	"needs": needsCommand,
}

type scriptTestKey struct{}

// TestTranscripts runs testdata/*.txtar against the real binary, each with a BRIG_HOME of its own.
// $REPO is the repository's root.
func TestTranscripts(t *testing.T) {
	bin := filepath.Dir(testenv.Binary(t, "brig"))
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Cmds: scriptCommands,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(filepath.ListSeparator)+env.Getenv("PATH"))
			env.Setenv("BRIG_HOME", filepath.Join(env.WorkDir, ".brig"))
			env.Setenv("HOME", os.Getenv("HOME")) // where pyenv and rustup keep toolchains
			env.Setenv("REPO", repo)
			env.Values[scriptTestKey{}] = env.T()
			return nil
		},
	})
}

// exitsCommand is `exits CODE PROGRAM ARGS...`: exec, with an exact exit code.
func exitsCommand(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARGS...")
	}
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// jsonCommand is `json FILE PATH REGEXP`: FILE, or stdout, holds exactly one JSON value, and what lies at
// a path such as tests.0.verdict matches the whole expression. An absent value reads as <nil>.
func jsonCommand(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) != 3 {
		ts.Fatalf("usage: json FILE PATH REGEXP")
	}
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &value))
	for key := range strings.SplitSeq(args[1], ".") {
		object, _ := value.(map[string]any)
		list, _ := value.([]any)
		value = object[key]
		if i, err := strconv.Atoi(key); err == nil && i < len(list) {
			value = list[i]
		}
	}
	matched, err := regexp.MatchString(`^(?s:`+args[2]+`)$`, fmt.Sprint(value))
	ts.Check(err)
	if matched == negated {
		ts.Fatalf("%s is %q", args[1], fmt.Sprint(value))
	}
}

// needsCommand is `needs root` or `needs TOOL HOW-TO-INSTALL`.
func needsCommand(ts *testscript.TestScript, _ bool, args []string) {
	t := ts.Value(scriptTestKey{}).(testing.TB)
	if args[0] == "root" {
		testenv.Root(t)
	} else {
		testenv.Tool(t, args[0], strings.Join(args[1:], " "))
	}
}
