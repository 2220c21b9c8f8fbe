package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/home"
	"github.com/brig-sandbox/brig/internal/units"
)

var sampleKey = Declare[struct {
	Name string     `toml:"name"`
	Wait units.Time `toml:"wait"`
}]("sample")

const sample = "version = 1\n\n[sample]\nname = \"é\"\n"

func TestFilesAsEditorsSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for _, text := range []string{sample, strings.ReplaceAll(sample, "\n", "\r\n"), "\uFEFF" + sample, strings.TrimSpace(sample), utf16} {
		if f, err := Parse("f", []byte(text)); err != nil || sampleKey.In(f).Name != "é" {
			t.Errorf("%q gave %+v and %v", text, sampleKey.In(f), err)
		}
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"[sample]\nnick = 'a'":   `f:2: unknown key "sample.nick"`,
		"\n\n[smaple]":           `f:3: unknown key "smaple"`,
		"[sample]\nname = ":      "f:2: ",
		"[sample]\nwait = '12x'": `f:2: "12x" is not a time`,
		"[sample]\nwait = 5":     `"5" is not a time`,
		"version = 2":            "upgrade brig",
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
		if err := home.WriteFile(path, []byte("sample.name = '"+name+"'")); err != nil {
			t.Fatal(err)
		}
		return path
	}
	want := func(named, want string) {
		t.Helper()
		if f, err := Find(named, home.Home(filepath.Join(dir, "home"))); err != nil || sampleKey.In(f).Name != want {
			t.Errorf("got %q and %v, want %q", sampleKey.In(f).Name, err, want)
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
	f.Add([]byte("\xff\xfe[\x00sample = {wait = '1s'}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse("f", data); err != nil && !brig.NothingRan(err) {
			t.Errorf("got %#v, want a refusal", err)
		}
	})
}
