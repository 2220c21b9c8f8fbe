package conformance

import "github.com/brig-sandbox/brig"

var nameCases = []Case{
	{Name: "files/any-name", Run: anyName},
	{Name: "sessions/any-name", Needs: Sessions, Run: anyNameInASession},
}

// These two differ only in a byte that is not UTF-8.
const acute, grave = "caf\xe9.txt", "caf\xe8.txt"

func anyName(t *T) {
	req := t.Either("pass", ";")
	req.Files = []brig.File{
		{Path: acute, Text: "1"}, {Path: grave, Text: "2"}, {Path: "\xff/" + grave, Text: "3"}, {Path: "\xfe/" + acute, Text: "4"}, {Path: "/box/a", Text: "5"},
	}
	req.Collect = []string{acute, `\xff/*`, "/box/a"}
	res := t.Want(req, brig.OK)
	t.Equal("files", contents(res.Files), map[string]string{acute: "1", "\xff/" + grave: "3", "a": "5"})
	t.Equal("files omitted", res.FilesOmitted, false)
}

func anyNameInASession(t *T) {
	s := t.Open(brig.SessionRequest{})
	s.write("/box/d/"+acute, "1")
	s.write("d/"+grave, "2")
	t.Equal("the listing", s.names("d"), []string{grave, acute})
	t.Equal("the listing of /box", s.names("/box"), s.names("."))
	t.Equal("the contents", s.read("d/"+acute)+s.read("/box/d/"+grave), "12")
	t.Check(s.Remove(t.Ctx(), "/box/d/"+grave))
	t.Equal("the listing", s.names("/box/d"), []string{acute})
}
