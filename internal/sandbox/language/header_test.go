package language

import (
	"slices"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
)

const include = "#include <bits/stdc++.h>\n"

var takesHeader = map[string]bool{
	include: true,
	"// a \\ b\r\n/* c\n */\r # include\"bits/stdc++.h\"": true,
	include + "#define int long long":                     true,
	"#define NDEBUG\n" + include:                          false,
	"#pragma GCC optimize(\"O3\")\n" + include:            false,
	"// a\r#pragma GCC target(\"avx2\")\n" + include:      false,
	"// a \\ \n" + include + "#define A\n" + include:      false,
	"/* *\\\n/ int a; /* */\n" + include:                  false,
	"/*\n" + include:                                      false,
	"#include <iostream>\n" + include:                     false,
	"":                                                    false,
}

func TestOnlyCodeThatBeginsWithTheHeaderTakesIt(t *testing.T) {
	for code, want := range takesHeader {
		if beginsWithEverything(code) != want {
			t.Errorf("%q: want %t", code, want)
		}
	}
}

func FuzzNoDirectiveComesBeforeTheHeader(f *testing.F) {
	for code := range takesHeader {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code string) {
		if beginsWithEverything("/* a */\n"+code) != beginsWithEverything(code) || beginsWithEverything("// a\n#define A\n"+code) {
			t.Errorf("%q", code)
		}
	})
}

func TestAHeaderIsMadeOfTheRecipeAlone(t *testing.T) {
	plan := func(command string, compile ...string) Plan {
		cpp := &Toolchain{Command: command, version: "1", Language: lookup(t, map[string]Config{"cpp": {Compile: compile}}, "", "cpp")}
		return cpp.Under(vars{judgeVariable: "secret"}).Plan(include+"// secret", brig.Limits{}, "other.cpp")
	}
	h := plan("/usr/bin/g++", "{command}", "-O3", "-static", "-o", "main", "{file}", "-lm").Header()
	if h == nil || h.Source.Text != include || h.Build.Env[judgeVariable] != "1" ||
		!slices.Equal(h.Build.Argv, list{"/usr/bin/g++", "-DONLINE_JUDGE", "-O3", "-x", "c++-header", "-o", "everything.gch", "everything.h"}) {
		t.Fatalf("got %+v", h)
	}
	extended, hurried := plan("g++"), plan("g++")
	extended.Build.Argv, hurried.Build.Limits.CPU = append(extended.Build.Argv, "-DMINE"), time.Second
	for name, p := range map[string]Plan{
		"a request's flag": extended, "a tight limit": hurried, "clang": plan("clang++"), "a shell": plan("g++", "sh", "-c", "{command} {file}"),
		"an include path": plan("g++", "{command}", "-I.", "{file}"), "more sources": plan("g++", "{command}", "{file}", "{sources}"),
	} {
		if p.Header() != nil {
			t.Errorf("with %s there is a header", name)
		}
	}
}
