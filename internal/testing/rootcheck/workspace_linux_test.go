package rootcheck

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
	"github.com/brig-sandbox/brig/workspace"
)

// project belongs to a user of the host's, and is private.
func project(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"main.py", "src/edited", "src/gone", "old/moved", "contested"} {
		write(t, filepath.Join(dir, name), "old", 0o600)
	}
	testenv.Check(t, filepath.WalkDir(dir, func(name string, _ os.DirEntry, _ error) error { return os.Chown(name, 4321, 4322) }))
	return dir
}

func TestAWorkspaceIsUntouchedUntilItsChangesAreApplied(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		runner, dir := localRunner(t, config), project(t)
		s := open(t, runner, brig.SessionRequest{Workspace: dir})
		s.prints("", "printf er >>src/edited; rm src/gone; mv old new; touch main.py; ln -s /etc/passwd link", "")
		const want = "added link /etc/passwd; added new/moved old; deleted old/moved; modified src/edited older; deleted src/gone"
		wantChanges := func(s session) []brig.FileChange {
			t.Helper()
			changes, err := s.Changes(t.Context())
			if got := conformance.DescribeChanges(changes); err != nil || got != want {
				t.Fatalf("the changes are %q (%v)", got, err)
			}
			return changes
		}
		wantChanges(s)
		made := s.snapshot()
		testenv.Check(t, s.Pause(t.Context()))
		changes := wantChanges(s)
		wantFile(t, dir+"/src/edited", "old")
		testenv.Check(t, workspace.Apply(dir, changes))
		wantFile(t, dir+"/src/edited", "older")

		// A snapshot does not lean on the directory.
		testenv.Check(t, os.RemoveAll(dir))
		fork := open(t, runner, brig.SessionRequest{Snapshot: made.ID})
		fork.prints("", "cat main.py src/edited; ls src; rm link", "oldolderedited\n")
		testenv.Check(t, errors.Join(runner.RemoveSnapshot(t.Context(), made.ID, ""), fork.Pause(t.Context())))
		if changes, err := fork.Changes(t.Context()); err != nil || conformance.DescribeChanges(changes) != "deleted link" {
			t.Errorf("the fork's changes are %+v (%v)", changes, err)
		}
	})
}

func TestAFileThatChangedMeanwhileIsNotOverwritten(t *testing.T) {
	testenv.Root(t)
	for _, provider := range []string{"native", "quickjs"} { // a layer, and a copy
		runner, dir := localRunner(t, `providers = ["`+provider+`"]`), project(t)
		s := open(t, runner, brig.SessionRequest{Workspace: dir})
		s.run(conformance.JavaScript(`require("fs").writeFileSync("contested", "the code's")`))
		write(t, dir+"/contested", "the user's", 0o600)
		write(t, dir+"/src/edited", "only the user's", 0o600)
		changes, err := s.Changes(t.Context())
		if got := conformance.DescribeChanges(changes); err != nil || got != "modified contested the code's" {
			t.Fatalf("%s: the changes are %q (%v)", provider, got, err)
		}
		if err := workspace.Apply(dir, changes); err == nil || !strings.Contains(err.Error(), "contested") {
			t.Errorf("%s: applying gave %v", provider, err)
		}
		wantFile(t, dir+"/contested", "the user's")
	}
}

func TestARunsCodeTakesNoFileOfItsWorkspace(t *testing.T) {
	onEach(t, func(t *testing.T, config string) {
		req := conformance.Python("print(open('main.py').read()); open('out', 'w').write('o')")
		req.Workspace, req.Limits = project(t), patient
		res, err := localRunner(t, config).Run(t.Context(), req)
		if testenv.Check(t, err); res.Stdout != "old\n" || conformance.DescribeChanges(res.Changes) != "added out o" {
			t.Errorf("%s, with the changes %+v", conformance.Describe(res), res.Changes)
		}
	})
}

func TestADaemonsCallerCannotNameItsDirectories(t *testing.T) {
	testenv.Root(t)
	runner := walltest.Serve(t, `providers = ["native"]`, 0)
	defer runner.Close()
	if _, err := runner.Run(t.Context(), brig.Request{Argv: []string{"ls"}, Workspace: project(t)}); !errors.Is(err, brig.ErrForbidden) {
		t.Errorf("got %v", err)
	}
}
