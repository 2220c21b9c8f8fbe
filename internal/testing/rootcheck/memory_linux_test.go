package rootcheck

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func underGVisor(t *testing.T, more string) brig.Runner {
	testenv.Tool(t, "runsc", "see docs/reference/providers.md")
	walltest.UseAgent(t)
	return localRunner(t, `providers = ["gvisor"]`+systemPython+more)
}

func (s session) wasRestoredWith(want brig.Kept) session {
	s.t.Helper()
	if info, err := s.Info(s.t.Context()); err != nil || info.Restored != want {
		s.t.Fatalf("want %s restored, got %+v, %v: %s", want, info, err, s.gives("1", "1").Hint)
	}
	return s
}

func TestFilesThatAreOpenOnAWritableRootGoOnInEachFork(t *testing.T) {
	runner := underGVisor(t, "")
	s := open(t, runner, brig.SessionRequest{Writable: true, Workspace: project(t)})
	s.gives(`
import mmap, os, socket, sqlite3
os.makedirs("/tmp/here"); os.chdir("/tmp/here"); os.mkfifo("fifo"); fifo = os.open("fifo", os.O_RDWR); os.write(fifo, b"piped")
server = socket.socket(socket.AF_UNIX); server.bind("socket"); server.listen()
file = open("/usr/local/mapped", "w+b", 0); file.write(b"aaaa"); pages = mmap.mmap(file.fileno(), 0); pages[0] = ord("b")
db = sqlite3.connect("/box/db", isolation_level=None); db.executescript("pragma journal_mode=wal; create table t(n); insert into t values (1)")
open("old", "w").close(); os.utime("old", (9, 9))`, "")
	for generation, want := range []string{"(b'bbaa', 2)", "(b'bbba', 3)"} {
		made := s.snapshot()
		s.gives("pages[3] = ord('x'); db.execute('delete from t');", "")
		s = open(t, runner, brig.SessionRequest{Snapshot: made.ID}).wasRestoredWith(brig.KeptMemory)
		s.gives(fmt.Sprintf(`pages[%d] = ord("b"); db.execute("insert into t values (1)")
open("/usr/local/mapped", "rb").read(), sqlite3.connect("/box/db").execute("select sum(n) from t").fetchone()[0]`, generation+1), want)
	}
	s.gives(`socket.socket(socket.AF_UNIX).connect("socket"); os.read(fifo, 9), os.stat("old").st_mtime`, "(b'piped', 9.0)")
}

func TestAnOpenFileThatWasDeletedFromAWritableRootLeavesOnlyFilesToKeep(t *testing.T) {
	runner := underGVisor(t, "")
	s := open(t, runner, brig.SessionRequest{Writable: true})
	s.gives("import os, tempfile; open('note', 'w').write('kept'); gone = tempfile.TemporaryFile(buffering=0); gone.write(b'x')", "1")
	if _, err := s.Snapshot(t.Context(), brig.SnapshotRequest{MinimumKept: brig.KeptMemory}); err == nil || !strings.Contains(err.Error(), "deleted") {
		t.Errorf("want a refusal that names the cause, got %v", err)
	}
	open(t, runner, brig.SessionRequest{Snapshot: s.snapshot().ID}).wasRestoredWith(brig.KeptFiles).prints("", "cat note", "kept")
	s.gives("text = os.pread(gone.fileno(), 9, 0); gone.close()", "")
	open(t, runner, brig.SessionRequest{Snapshot: s.snapshot().ID}).wasRestoredWith(brig.KeptMemory).gives("text", "b'x'")
}

func TestAForkGetsOnlyFilesOnceTheHostHasReplacedOneThatWasOpen(t *testing.T) {
	library := filepath.Join(t.TempDir(), "library")
	write(t, library, "first", 0o644)
	testenv.Check(t, os.Chmod(filepath.Dir(library), 0o755))
	runner := underGVisor(t, fmt.Sprintf("[languages.bash]\nmounts = [%q]\n", filepath.Dir(library)))
	s := open(t, runner, brig.SessionRequest{Writable: true})
	s.gives(fmt.Sprintf("file = open(%q)", library), "")
	made := s.snapshot()
	open(t, runner, brig.SessionRequest{Snapshot: made.ID}).gives("file.read()", "'first'")
	write(t, library, "second", 0o644)
	if res := open(t, runner, brig.SessionRequest{Snapshot: made.ID}).gives("'file' in dir()", "False"); !strings.Contains(res.Hint, `library" has changed`) {
		t.Errorf("the hint is %q", res.Hint)
	}
}

func TestOutputThatNobodyHasReadOutlastsAPauseAndIsInAFork(t *testing.T) {
	const lines = 400000
	runner := underGVisor(t, "")
	s := open(t, runner, brig.SessionRequest{})
	started, err := s.Start(t.Context(), brig.Request{Argv: []string{"seq", fmt.Sprint(lines)}, Interactive: true})
	testenv.Check(t, err)
	s.gives(`
import glob, time
def written(): return [open(f[:-4] + "io").read() for f in glob.glob("/proc/[0-9]*/comm") if open(f).read() == "seq\n"]
before = None
while before != (before := written()): time.sleep(0.2)`, "")
	fork := open(t, runner, brig.SessionRequest{Snapshot: s.snapshot().ID})
	testenv.Check(t, s.Pause(t.Context()))
	var want strings.Builder
	for i := range lines {
		fmt.Fprintln(&want, i+1)
	}
	for name, s := range map[string]session{"fork": fork, "paused session": s} {
		var got strings.Builder
		if _, err := s.Attach(t.Context(), started.ID).Wait(&got, nil); err != nil || got.String() != want.String() {
			t.Errorf("the %s gave %d bytes of %d: %v", name, got.Len(), want.Len(), err)
		}
	}
}
