package conformance

import (
	"strings"

	"github.com/brig-sandbox/brig"
)

var cwdCases = []Case{
	{Name: "cwd/javascript", Run: programsInCwd(JavaScript(javascriptHere), brig.Request{Language: "ts", Code: "const n: number = 1; " + javascriptHere})},
	{Name: "cwd/linux", Needs: Commands | Linux, Run: programsInCwd(
		Python(pythonHere), Bash(shellHere), brig.Request{Argv: []string{"sh", "-c", shellHere}},
	)},
	{Name: "cwd/session", Needs: Sessions, Run: cwdInASession},
}

// These print the working directory, and the file "here" in it.
const (
	javascriptHere = `console.log(process.cwd(), require("fs").readFileSync("here", "utf8"))`
	pythonHere     = `import os; print(os.getcwd(), open("here").read())`
	shellHere      = `echo "$(pwd)" "$(cat here)"`
)

func programsInCwd(programs ...brig.Request) func(*T) {
	return func(t *T) {
		for _, req := range programs {
			req.Files = []brig.File{{Path: "here", Text: "top"}, {Path: "a b/c/here", Text: "deep"}}
			for _, req.Cwd = range []string{"a b/c", "/box/a b/c"} {
				t.Prints(req, "/box/a b/c deep\n")
			}
		}
		req := programs[0]
		req.Files = []brig.File{{Path: "file"}}
		for _, req.Cwd = range []string{"absent", "file"} {
			t.Contains("the refusal", t.Refused(req, brig.ErrInvalidRequest), req.Cwd)
		}
	}
}

func cwdInASession(t *T) {
	s := t.Open(brig.SessionRequest{})
	s.write("here", "top")
	s.write("d/here", "deep")
	s.write("/tmp/here", "outside")
	cells := []brig.Request{JavaScript(javascriptHere)}
	if t.Has(Linux) {
		cells = append(cells, Python(pythonHere))
	}
	for _, req := range cells {
		for _, at := range [][2]string{{"", "/box top\n"}, {"d", "/box/d deep\n"}, {"/tmp", "/tmp outside\n"}} {
			req.Cwd, req.Cold = at[0], false
			t.Equal("a cell", s.Want(req, brig.OK).Stdout, at[1])
			req.Cold = true
			t.Equal("a program", s.Want(req, brig.OK).Stdout, at[1])
		}
	}

	req := t.Either(pythonHere, javascriptHere)
	req.Cwd = "d"
	var stdout strings.Builder
	_, err := s.Attach(t.Ctx(), s.start(req)).Wait(&stdout, nil)
	t.Check(err)
	t.Equal("a background command", stdout.String(), "/box/d deep\n")

	req.Cwd = "absent"
	_, err = s.Start(t.Ctx(), req)
	t.WantRefusal(err, brig.ErrInvalidRequest)
	_, err = s.Run(t.Ctx(), req)
	t.WantRefusal(err, brig.ErrInvalidRequest)
}
