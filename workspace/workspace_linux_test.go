package workspace_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/workspace"
)

// A tree maps paths to a kind (f, x, l, or d for an empty directory) followed by the content.
type tree map[string]string

func (tr tree) make(t *testing.T) string {
	dir := t.TempDir()
	for name, v := range tr {
		name = filepath.Join(dir, name)
		testenv.Check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		switch v[0] {
		case 'l':
			testenv.Check(t, os.Symlink(v[1:], name))
		case 'd':
			testenv.Check(t, os.Mkdir(name, 0o755))
		default:
			testenv.Check(t, os.WriteFile(name, []byte(v[1:]), map[byte]fs.FileMode{'f': 0o644, 'x': 0o755}[v[0]]))
		}
	}
	return dir
}

func (tr tree) is(t *testing.T, dir string) {
	t.Helper()
	got := tree{}
	testenv.Check(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		switch rel := strings.TrimPrefix(name, dir+"/"); {
		case err != nil || name == dir:
		case info.IsDir():
			if entries, _ := os.ReadDir(name); len(entries) == 0 {
				got[rel] = "d"
			}
		case info.Mode()&fs.ModeSymlink != 0:
			target, _ := os.Readlink(name)
			got[rel] = "l" + target
		default:
			data, _ := os.ReadFile(name)
			got[rel] = map[bool]string{false: "f", true: "x"}[info.Mode()&0o100 != 0] + string(data)
		}
		return err
	}))
	if !maps.Equal(got, tr) {
		t.Fatalf("want %.60q\n got %.60q", tr, got)
	}
}

func (tr tree) to(next tree) (changes []brig.FileChange) {
	before := func(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(tr[name][1:]))) }
	for name, v := range next {
		c := brig.FileChange{Kind: brig.Added, Link: v[0] == 'l', File: brig.File{Path: name, Text: v[1:], Executable: v[0] == 'x'}}
		if tr[name] != "" {
			c.Kind, c.Before = brig.Modified, before(name)
		}
		if tr[name] != v {
			changes = append(changes, c)
		}
	}
	for name := range tr {
		if next[name] == "" {
			changes = append(changes, brig.FileChange{Kind: brig.Deleted, File: brig.File{Path: name}, Before: before(name)})
		}
	}
	return changes
}

func mutate(r *rand.Rand, old tree) tree {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	line := func() string {
		return pick("a\n", "b\n", "\n", "crlf\r\n", "-- x\n", "\\ y\n", "\xff\n", "@@ -1 +1 @@\n", " \t\n", fmt.Sprintln(r.Int()))
	}
	next := tree{}
	put := func(name, v string) {
		maps.DeleteFunc(next, func(n, _ string) bool { return strings.HasPrefix(n, name+"/") || strings.HasPrefix(name, n+"/") })
		next[name] = v
	}
	fresh := func() string {
		switch r.IntN(6) {
		case 0:
			return "l" + pick("..", "../c", "/nowhere", "two\nlines")
		case 1:
			return pick("f", "x")
		case 2:
			data := make([]byte, r.IntN(300))
			for i := range data {
				data[i] = byte(r.Uint32())
			}
			return "f\x00" + string(data)
		}
		text := pick("f", "f", "x")
		for range r.IntN(1 << r.IntN(11)) {
			text += line()
		}
		return text + pick("", "", "no newline")
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		switch v := old[name]; r.IntN(6) {
		case 0:
		case 1:
			put(name, fresh())
		case 2:
			put(name, pick("f", "x")+v[1:])
		default:
			text, rarity := "f", 2<<r.IntN(5)
			for l := range strings.Lines(v[1:]) {
				if r.IntN(rarity) == 0 {
					l = pick("", line(), l+line())
				}
				text += l
			}
			put(name, text)
		}
	}
	for range 25 {
		var parts []string
		for range 1 + r.IntN(3) {
			parts = append(parts, pick("a", "b", "a.b", "with space ", "tab\t\"\\", "new\nline", "caf\xe9", "é", "-x"))
		}
		put(strings.Join(parts, "/"), fresh())
	}
	return next
}

func gitApply(t *testing.T, dir string, patch []byte, args ...string) error {
	cmd := exec.Command(testenv.Tool(t, "git", "apt install git"), append([]string{"apply"}, args...)...)
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(patch)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func patchOf(t *testing.T, dir string, changes []brig.FileChange) []byte {
	var patch bytes.Buffer
	testenv.Check(t, workspace.Patch(&patch, dir, changes))
	return patch.Bytes()
}

func TestPatchAndApplyReachTheSandboxsTree(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			before := mutate(r, nil)
			after := mutate(r, before)
			if seed == 0 {
				before["large"], after["large"] = "fsmall\n", "f"+strings.Repeat("line\n", 2<<20)
			}
			patched, applied := before.make(t), before.make(t)
			if seed%4 == 1 {
				testenv.Check(t, exec.Command("git", "init", "-q", patched).Run())
			}
			testenv.Check(t, gitApply(t, patched, patchOf(t, patched, before.to(after))))
			testenv.Check(t, os.RemoveAll(patched+"/.git"))
			after.is(t, patched)
			testenv.Check(t, workspace.Apply(applied, before.to(after)))
			after.is(t, applied)
		})
	}
}

func TestGitIsLeftOutInEverySpelling(t *testing.T) {
	allowed := tree{".gitignore": "f1", ".github/x": "f1", "a.git/x": "f1"}
	all := maps.Clone(allowed)
	for _, name := range []string{".git/hooks/x", "sub/.git", ".GiT/config", ".git. /x", "GIT~1/x", ".git::$INDEX_ALLOCATION/x", ".g\u200cit/x", `a\.git\x`} {
		all[name] = "xhook"
	}
	patched, applied := t.TempDir(), t.TempDir()
	testenv.Check(t, gitApply(t, patched, patchOf(t, patched, tree{}.to(all))))
	testenv.Check(t, workspace.Apply(applied, tree{}.to(all)))
	allowed.is(t, patched)
	allowed.is(t, applied)
}

func TestFailedApplyChangesNothing(t *testing.T) {
	canary := tree{"secret": "fcanary"}
	outside := canary.make(t)
	before := tree{"a": "f1", "b/gone": "f2", "out": "l" + outside, "in": "l.git", ".git/config": "f3", "mine": "fedited", "dir/kept": "f4"}
	good := tree{"a": "f1", "b/gone": "f2"}.to(tree{"a": "x5", "b": "f6", "c/d/new": "f7"})
	add := func(name string) []brig.FileChange { return tree{}.to(tree{name: "fx"}) }
	for name, c := range map[string]struct {
		changes  []brig.FileChange
		conflict bool
	}{
		"up":                  {add("../x"), false},
		"absolute":            {add(outside + "/x"), false},
		"empty":               {add(""), false},
		"twice":               {add("a"), false},
		"too long":            {add("z/" + strings.Repeat("n", 300)), false},
		"unknown kind":        {[]brig.FileChange{{Kind: "moved", File: brig.File{Path: "x"}}}, false},
		"link out":            {add("out/x"), false},
		"link to .git":        {add("in/hooks/x"), false},
		"its own link":        {tree{}.to(tree{"l": "l.git", "l/x": "fx"}), false},
		"empty link":          {tree{}.to(tree{"l": "l"}), false},
		"delete behind link":  {tree{"out/secret": "fcanary"}.to(nil), true},
		"modify behind link":  {tree{"in/config": "f3"}.to(tree{"in/config": "fx"}), true},
		"edited":              {tree{"mine": "fold"}.to(tree{"mine": "fx"}), true},
		"edited, and deleted": {tree{"mine": "fold"}.to(nil), true},
		"created":             {add("mine"), true},
		"over a directory":    {add("dir"), true},
		"marked":              {[]brig.FileChange{{Kind: brig.Added, File: brig.File{Path: "x"}, Conflict: true}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := before.make(t)
			if err := workspace.Apply(dir, slices.Concat(good, c.changes)); err == nil || errors.Is(err, workspace.ErrConflict) != c.conflict {
				t.Errorf("got %v", err)
			}
			before.is(t, dir)
			canary.is(t, outside)
			testenv.Check(t, workspace.Apply(dir, good))
		})
	}
}

func TestPatchOfAConflictLosesNeitherVersion(t *testing.T) {
	now := tree{"both": "fmine\n", "doomed": "fmine\n"}
	dir := now.make(t)
	patch := patchOf(t, dir, tree{"both": "fold\n", "doomed": "fold\n"}.to(tree{"both": "ftheirs\n", "other": "fx"}))
	if gitApply(t, dir, patch) == nil || !bytes.Contains(patch, []byte("+theirs")) || bytes.Count(patch, []byte("# Conflict")) != 2 {
		t.Fatalf("%s", patch)
	}
	now.is(t, dir)
	testenv.Check(t, gitApply(t, dir, patch, "--exclude=both"))
	now["other"] = "fx"
	now.is(t, dir)
}

func TestApplyKeepsModesAndOwners(t *testing.T) {
	testenv.Root(t)
	before := tree{"private": "f1", "script": "f1", "setuid": "x1"}
	dir := before.make(t)
	testenv.Check(t, os.Chown(dir, 7, 8))
	for name, mode := range map[string]uint32{"private": 0o600, "script": 0o640, "setuid": 0o4750} {
		testenv.Check(t, errors.Join(os.Chown(dir+"/"+name, 5, 6), syscall.Chmod(dir+"/"+name, mode)))
	}
	defer syscall.Umask(syscall.Umask(0o022))
	testenv.Check(t, workspace.Apply(dir, before.to(tree{"private": "f2", "script": "x2", "setuid": "x2", "new/file": "f2"})))
	for name, want := range map[string]string{"private": "600 5:6", "script": "750 5:6", "setuid": "750 5:6", "new": "755 7:8", "new/file": "644 7:8"} {
		var st syscall.Stat_t
		testenv.Check(t, syscall.Lstat(dir+"/"+name, &st))
		if got := fmt.Sprintf("%o %d:%d", st.Mode&0o7777, st.Uid, st.Gid); got != want {
			t.Errorf("%s: want %s, got %s", name, want, got)
		}
	}
}

func TestPackIsReadByTar(t *testing.T) {
	want := mutate(rand.New(rand.NewPCG(1, 2)), nil)
	want["empty"], want["out"] = "d", "l"+tree{"secret": "fcanary"}.make(t)
	dir, to := want.make(t), t.TempDir()
	testenv.Check(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	var packed bytes.Buffer
	testenv.Check(t, workspace.Pack(&packed, dir))
	cmd := exec.Command(testenv.Tool(t, "tar", "apt install tar"), "-xC", to)
	cmd.Stdin = &packed
	testenv.Check(t, cmd.Run())
	want.is(t, to)
}

func FuzzApply(f *testing.F) {
	f.Add("l", "../outside", "l/x")
	f.Add("l", ".git", "d/x")
	f.Fuzz(func(t *testing.T, link, target, file string) {
		dir := tree{"outside/canary": "f1", "work/.git/config": "f2"}.make(t)
		if strings.HasPrefix(target, "/") || strings.Count(target, "..") > 1 {
			t.Skip("links stay within the test's own directory")
		}
		if workspace.Apply(dir+"/work", tree{}.to(tree{link: "l" + target, file: "fx"})) != nil {
			tree{".git/config": "f2"}.is(t, dir+"/work")
		}
		tree{"canary": "f1"}.is(t, dir+"/outside")
		tree{"config": "f2"}.is(t, dir+"/work/.git")
	})
}
