package conformance

import (
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"strings"

	"github.com/brig-sandbox/brig"
)

var sessionFileCases = []Case{
	{Name: "sessions/files", Needs: Sessions, Run: sessionFiles},
	{Name: "sessions/directories", Needs: Sessions, Run: sessionDirectories},
	{Name: "sessions/absolute-paths", Needs: Sessions, Run: absolutePaths},
	{Name: "sessions/executable", Needs: Sessions, Run: executableUpload},
	{Name: "sessions/links", Needs: Sessions | Linux, Run: sessionLinks},
}

func (s *Session) write(name, content string) {
	s.t.Helper()
	s.t.Check(s.WriteFile(s.t.Ctx(), name, strings.NewReader(content)))
}

func (s *Session) read(name string) string {
	s.t.Helper()
	file, err := s.ReadFile(s.t.Ctx(), name)
	s.t.Check(err)
	defer file.Close()
	content, err := io.ReadAll(file)
	s.t.Check(err)
	return string(content)
}

func (s *Session) stat(name string) *brig.FileInfo {
	s.t.Helper()
	info, err := s.Stat(s.t.Ctx(), name)
	s.t.Check(err)
	return info
}

func (s *Session) names(dir string) (names []string) {
	s.t.Helper()
	entries, err := s.List(s.t.Ctx(), dir)
	s.t.Check(err)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

func sessionFiles(t *T) {
	s, ctx := t.Open(brig.SessionRequest{Limits: brig.Limits{DiskBytes: 4 * mib}}), t.Ctx()
	noise := func(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }
	sum := func(r io.Reader) []byte {
		h := sha256.New()
		_, err := io.Copy(h, r)
		t.Check(err)
		return h.Sum(nil)
	}
	const name = "数据/a b.bin"
	t.Check(s.WriteFile(ctx, name, noise(mib)))
	want := "write remove remove close"
	if means := t.Offered.Enforced[brig.LimitDisk]; means != brig.NotEnforced && means != brig.BySampling {
		t.wantError("too large a file", s.WriteFile(ctx, name, noise(8*mib)), brig.ErrTooLarge)
		want = "write " + want
	}
	r, err := s.ReadFile(ctx, name)
	t.Check(err)
	t.Equal("the content", sum(r), sum(noise(mib)))
	t.Check(r.Close())
	entries, err := s.List(ctx, "数据")
	t.Check(err)
	if len(entries) != 1 || entries[0].Name != "a b.bin" || entries[0].Size != mib || entries[0].Type != brig.RegularFile {
		t.Errorf("the listing: %+v", entries)
	}

	_, err = s.ReadFile(ctx, "数据")
	t.wantError("reading a directory", err, brig.ErrInvalidRequest)
	_, err = s.List(ctx, name)
	t.wantError("listing a file", err, brig.ErrInvalidRequest)
	t.wantError(`a path with ".."`, s.WriteFile(ctx, "../tmp/x", noise(1)), brig.ErrInvalidRequest)
	t.Check(s.Remove(ctx, "数据"))
	t.wantError("removing twice", s.Remove(ctx, "数据"), brig.ErrNotFound)
	_, err = s.ReadFile(ctx, name)
	t.wantError("reading what was removed", err, brig.ErrNotFound)
	t.Equal("the chain", s.kinds(), want)
}

func sessionDirectories(t *T) {
	s, ctx := t.Open(brig.SessionRequest{}), t.Ctx()
	t.Check(s.MakeDir(ctx, "a/b c"))
	t.Check(s.MakeDir(ctx, "a"))
	t.Equal("a new directory", s.stat("a/b c").Type, brig.Directory)
	t.Equal("/box", s.stat(".").Type, brig.Directory)
	s.write("a/b c/f", "text")
	info := s.stat("a/b c/f")
	t.Equal("a file", []any{info.Name, info.Type, info.Size, info.Mode, info.Modified.IsZero()}, []any{"f", brig.RegularFile, int64(4), uint32(0o644), false})

	t.Check(s.Move(ctx, "a/b c/f", "a/"+acute))
	t.Check(s.Move(ctx, "a", "new/parent/a"))
	t.Equal("what was moved", s.read("new/parent/a/"+acute), "text")
	t.Equal("its name", s.stat("new/parent/a/"+acute).Name, acute)
	_, err := s.Stat(ctx, "a")
	t.wantError("the old name", err, brig.ErrNotFound)

	t.wantError("moving nothing", s.Move(ctx, "a", "b"), brig.ErrNotFound)
	t.wantError("moving a directory into itself", s.Move(ctx, "new", "new/parent/new"), brig.ErrInvalidRequest)
	t.wantError("a directory in a file", s.MakeDir(ctx, "new/parent/a/"+acute+"/d"), brig.ErrInvalidRequest)
	t.WantRefusal(s.Move(ctx, "new", "../new"), brig.ErrInvalidRequest)
	t.WantRefusal(s.Move(ctx, "/box", "/tmp/box"), brig.ErrInvalidRequest)
	_, err = s.Apply(ctx, brig.Change{Kind: "chown", Path: "new"})
	t.WantRefusal(err, brig.ErrInvalidRequest)
	t.Equal("after those", s.names("new/parent/a"), []string{"b c", acute})
	t.Equal("the chain", s.kinds(), "mkdir mkdir write move move move move mkdir close")
}

// absolutePaths shows that they name the sandbox's files, and never the host's.
func absolutePaths(t *T) {
	s, ctx := t.Open(brig.SessionRequest{}), t.Ctx()
	s.write("/tmp/d/in", "6")
	s.Want(t.Either("open('/tmp/d/out', 'w').write(open('/tmp/d/in').read() + '7'); 0",
		"require('fs').writeFileSync('/tmp/d/out', require('fs').readFileSync('/tmp/d/in', 'utf8') + '7')"), brig.OK)
	t.Equal("the listing", s.names("/tmp/d"), []string{"in", "out"})
	t.Equal("what the code wrote", s.read("/tmp/d/out"), "67")
	t.Check(s.Move(ctx, "/tmp/d/out", "/tmp/e/out"))
	t.Equal("once it has moved", s.read("/tmp/e/out"), "67")
	t.Check(s.Remove(ctx, "/tmp/d"))
	_, err := s.Stat(ctx, "/tmp/d")
	t.wantError("what was removed", err, brig.ErrNotFound)
	t.wantError("writing to the root", s.WriteFile(ctx, "/usr/x", strings.NewReader("")), brig.ErrInvalidRequest)

	canary := t.canary()
	_, err = s.ReadFile(ctx, canary)
	t.wantError("reading the host's file", err, brig.ErrNotFound)
	_, err = s.Stat(ctx, canary)
	t.wantError("describing the host's file", err, brig.ErrNotFound)
}

func executableUpload(t *T) {
	const script = "#!/bin/sh\necho ran\n"
	s := t.Open(brig.SessionRequest{})
	signed, err := s.Apply(t.Ctx(), brig.Change{Kind: brig.ChangeWrite, Path: "tool", Content: strings.NewReader(script), Executable: true})
	t.Check(err)
	s.write("twin", script)
	t.Equal("the modes", []uint32{s.stat("tool").Mode, s.stat("twin").Mode}, []uint32{0o755, 0o644})
	if t.Has(Linux) {
		t.Equal("running both", s.Want(Bash("./tool; ./twin 2>&-; echo $?"), brig.OK).Stdout, "ran\n126\n")
	}
	records := s.records()
	t.Equal("what the receipts say", []bool{records[0].File.Executable, records[1].File.Executable}, []bool{true, false})
	chain, err := s.Receipts(t.Ctx())
	t.Check(err)
	t.Equal("the change's receipt", *signed, chain[0])
}

func sessionLinks(t *T) {
	s := t.Open(brig.SessionRequest{})
	s.Want(Bash("mkdir d; echo text >d/f; ln -s d/f link; ln -s /tmp/absent dangling"), brig.OK)
	for name, target := range map[string]string{"link": "/box/d/f", "dangling": "/tmp/absent"} {
		info := s.stat(name)
		t.Equal(name, []any{info.Type, info.Target}, []any{brig.Symlink, target})
	}
	t.Check(s.Move(t.Ctx(), "link", "moved"))
	t.Equal("a link is moved itself", []any{s.stat("moved").Type, s.read("d/f")}, []any{brig.Symlink, "text\n"})
}
