package guest

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestWritingKeepsModesAndLinks(t *testing.T) {
	l := kept(t)
	l.run(shell(`for f in script target first locked; do echo 'an old and longer text' > $f; done; chmod 750 script; chmod 400 locked
		mkdir d; ln -s ../target d/link; ln -s made d/dangling; ln first second; ln -s loop loop; cp "$(type -P sleep)" busy`))
	running, err := l.Start(t.Context(), shell("echo $$ > pid; exec ./busy 60"))
	must(t, err)
	l.pidIn("pid")
	for _, name := range []string{"script", "d/link", "d/dangling", "first", "locked", "busy"} {
		must(t, l.WriteFile(t.Context(), name, strings.NewReader(name+"\n"), 0o644))
	}
	running.Kill()
	_, _ = running.Wait()
	if l.WriteFile(t.Context(), "loop", strings.NewReader(""), 0o644) == nil {
		t.Error("a loop of links was written")
	}
	if l.WriteFile(t.Context(), "script", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("cut"))), 0o644) == nil {
		t.Error("a cut upload succeeded")
	}
	const want = "script\nd/link\nd/dangling\nfirst\nlocked\nbusy\n750\n400\n755\n../target\nmade\n"
	if _, got := l.run(shell("cat script target d/made second locked busy; stat -c %a script locked busy; readlink d/link d/dangling")); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	must(t, l.WriteFile(t.Context(), "first", strings.NewReader(strings.Repeat("0123456\n", 100_000)), 0o755))
	if _, got := l.run(shell("uniq -c second; stat -c %a second")); got != " 100000 0123456\n755\n" {
		t.Errorf("a long, executable file gave %q", got)
	}
}

func TestACommandCanLastUntilItsOutputEnds(t *testing.T) {
	l := kept(t)
	cmd := shell("(while kill -0 $$ 2> /dev/null; do sleep 0.01; done; sleep 0.1; echo late) & sleep 60 > /dev/null 2>&1 & exit 3")
	cmd.UntilOutputEnds = true
	if exit, got := l.run(cmd); got != "late\n" || exit.Code != 3 {
		t.Errorf("got %q and %+v", got, exit)
	}
	// A descendant that a kill cannot find still holds the pipes.
	cmd = shell("(ulimit -m 1000000; exec setsid bash -c 'echo $$ > hidden; exec sleep 60') & echo $$ > pid")
	cmd.UntilOutputEnds = true
	p, err := l.Start(t.Context(), cmd)
	must(t, err)
	first, hidden := l.pidIn("pid"), l.pidIn("hidden")
	eventually(t, "the first process to exit", func() bool { return !alive(first) })
	p.Kill()
	if _, err := p.Wait(); err != nil || !alive(hidden) {
		t.Errorf("the kill gave %v, and the command ended only with its descendant: %t", err, !alive(hidden))
	}
}
