package tokens

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
)

const fixtureToken = "brig_my_app_AAAAAAAAAAAAAAAAAAAAAAAAAA"

func TestChangesHoldFromTheNextCheck(t *testing.T) {
	dir := home.Home(t.TempDir())
	command, _ := Open(dir)
	daemon, _ := Open(dir)
	want := func(token, name string) {
		t.Helper()
		if got, err := daemon.Check(token); got.Name != name || (err == nil) != (name != "") {
			t.Errorf("got %q, %v; want %q", got, err, name)
		}
	}
	first, err := command.Add("app")
	if stored, _ := os.ReadFile(command.path("app")); err != nil || strings.Contains(string(stored), first[len(first)-26:]) {
		t.Fatalf("%v: %s", err, stored)
	}
	if _, err := command.Add("app"); !errors.Is(err, brig.ErrInvalidRequest) {
		t.Errorf("adding a caller twice: %v", err)
	}
	old := time.Now().Add(-time.Hour) // old enough to be cached
	if err := os.Chtimes(command.path("app"), old, old); err != nil {
		t.Fatal(err)
	}
	want(first, "app")
	want(first+"A", "")
	if err := command.Revoke("app"); err != nil {
		t.Fatal(err)
	}
	want(first, "")
	second, _ := command.Add("app")
	want(first, "")
	want(second, "app")
}

func TestNames(t *testing.T) {
	s, _ := Open(home.Home(t.TempDir()))
	for name, ok := range map[string]bool{
		"support-bot": true, "A_b.9": true, "local": false, "Local": false, "*": false, "": false, "../x": false,
		"a/b": false, ".a": false, "a b": false, "é": false, strings.Repeat("a", 65): false,
	} {
		token, err := s.Add(name)
		if got, _ := s.Check(token); (err == nil) != ok || ok && got.Name != name {
			t.Errorf("%q: %v, checked as %q", name, err, got)
		}
	}
}

// FuzzCheck reads a store of version 1.
func FuzzCheck(f *testing.F) {
	s, _ := Open("testdata/v1")
	for _, seed := range []string{fixtureToken, "brig_", "brig_my_app_", "brig_../tokens/my_app_A", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		who, err := s.Check(token)
		name := who.Name
		if token == fixtureToken && name != "my_app" || token != fixtureToken && !errors.Is(err, ErrUnknown) {
			t.Errorf("got %q, %v", name, err)
		}
	})
}

func TestOnlyAFileOfVersion2MakesAnAdmin(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.CopyFS(dir, os.DirFS("testdata/v1")), os.CopyFS(dir, os.DirFS("testdata/v2"))); err != nil {
		t.Fatal(err)
	}
	s, _ := Open(home.Home(dir))
	want := func(token string, admin bool) {
		t.Helper()
		if who, err := s.Check(token); err != nil || s.IsAdmin(who) != admin {
			t.Errorf("%s: admin is not %t, or %v", token, admin, err)
		}
	}
	want(fixtureToken, false)
	want("brig_ops_AAAAAAAAAAAAAAAAAAAAAAAAAA", true)
	first, _ := os.ReadFile(s.path("my_app"))
	if err := os.WriteFile(s.path("my_app"), []byte(strings.Replace(string(first), "{", `{"admin":true,`, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	want(fixtureToken, false)
	for name, admin := range map[string]bool{"my_app": false, "ops": true} {
		rotated, _ := s.Rotate(name)
		want(rotated, admin)
		earlier, _ := s.Check(rotated)
		_ = s.Revoke(name)
		successor, _ := s.AddAdmin(name)
		if want(successor, true); s.IsAdmin(earlier) {
			t.Errorf("the earlier %s is an admin", name)
		}
	}
}
