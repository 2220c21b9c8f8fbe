package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
)

const sample = "version = 1\n\n[receipts]\nlog = \"é\"\n"

func TestFilesAsEditorsSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for _, text := range []string{sample, strings.ReplaceAll(sample, "\n", "\r\n"), "\uFEFF" + sample, strings.TrimSpace(sample), utf16} {
		if f, err := Parse("f", []byte(text)); err != nil || f.Receipts.Log != "é" {
			t.Errorf("%q gave %+v and %v", text, f, err)
		}
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"[pool]\nnick = 'a'":   `f:2: unknown key "pool.nick"`,
		"\n\n[smaple]":         `f:3: unknown key "smaple"`,
		"[receipts]\nlog = ":   "f:2: ",
		"[pool]\nidle = '12x'": `f:2: "12x" is not a time`,
		"[pool]\nidle = 5":     `"5" is not a time`,
		"version = 2":          "upgrade brig",
	} {
		if _, err := Parse("f", []byte(text)); !errors.Is(err, brig.ErrInvalidRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func TestFindOrder(t *testing.T) {
	dir := t.TempDir()
	write := func(name string) string {
		path := filepath.Join(dir, name)
		if err := home.WriteFile(path, []byte("receipts.log = '"+name+"'")); err != nil {
			t.Fatal(err)
		}
		return path
	}
	want := func(named, want string) {
		t.Helper()
		if f, err := Find(named, home.Home(filepath.Join(dir, "home"))); err != nil || f.Receipts.Log != want {
			t.Errorf("got %+v and %v, want %q", f, err, want)
		}
	}
	t.Setenv("BRIG_CONFIG", "")
	t.Chdir(dir)
	write("config.toml")
	want("", "") // never the working directory's
	write("home/config.toml")
	want("", "home/config.toml")
	t.Setenv("BRIG_CONFIG", write("variable.toml"))
	want("", "variable.toml")
	want(write("flag.toml"), "flag.toml")
	if _, err := Find("absent.toml", ""); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a named file that is absent gave %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("\xff\xfe[\x00pool = {idle = '1s'}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse("f", data); err != nil && !brig.NothingRan(err) {
			t.Errorf("got %#v, want a refusal", err)
		}
	})
}
