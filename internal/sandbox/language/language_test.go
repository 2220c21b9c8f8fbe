package language

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

func lookup(t *testing.T, tables map[string]Config, h home.Home, name string) *Language {
	t.Helper()
	set, err := NewSet(tables, h)
	if err != nil {
		t.Fatal(err)
	}
	l, err := set.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestNamesAndExtensionsInAnyCase(t *testing.T) {
	set := lookup(t, map[string]Config{
		"C++":  {TimeFactor: 1.5},
		"PyPy": {Command: "pypy3", File: "main.py", Run: list{"{command}", "{file}"}},
		"perl": {Command: "perl", File: "main.pl", Run: list{"{command}", "{file}"}, Aliases: list{"PL"}},
	}, "", "c").Set()
	for name, want := range map[string]string{"PY": "python", "c++": "cpp", "Node": "javascript", "golang": "go", "pl": "perl", "pypy": "pypy"} {
		if l, err := set.Lookup(name); err != nil || l.Name != want || (l.TimeFactor == 1.5) != (want == "cpp") {
			t.Errorf("Lookup(%q) = %+v, %v", name, l, err)
		}
	}
	for name, want := range map[string]string{"a/B.PY": "python", "x.cc": "cpp", "x.mjs": "javascript", "Main.java": "java", "x.pl": "perl"} {
		if l, err := set.ForFile(name); err != nil || l.Name != want {
			t.Errorf("ForFile(%q) = %+v, %v", name, l, err)
		}
	}
	_, byName := set.Lookup("cobol")
	_, byFile := set.ForFile("Makefile")
	for _, err := range []error{byName, byFile} {
		if !errors.Is(err, brig.ErrInvalidRequest) || !strings.Contains(err.Error(), "python, r, ruby, rust") {
			t.Errorf("want a list of the languages, got %v", err)
		}
	}
}

func TestAnOperatorsOwnLanguageIsNotMixedWithABuiltInOne(t *testing.T) {
	own := lookup(t, map[string]Config{
		"csharp": {Command: "dotnet-script", File: "main.csx", Run: list{"{command}", "{file}"}},
		"jruby":  {Command: "jruby", File: "main.rb", Run: list{"{command}", "{file}"}, Aliases: list{"RB"}},
		"kotlin": {TimeFactor: 2},
	}, "", "csharp")
	names := own.set.byName
	if len(own.Compile) > 0 || len(names["kotlin"].Compile) == 0 || names["ruby"] == nil || names["rb"] != names["jruby"] || own.set.byExtension[".rb"] != names["jruby"] {
		t.Errorf("got %+v, and %+v for rb", own, names["rb"])
	}
}

func TestOtherSourcesAreWordsOfTheirOwn(t *testing.T) {
	c := &Toolchain{Command: "cc", Language: lookup(t, map[string]Config{"c": {Compile: list{"{command}", "{sources}", "{file}"}}}, "", "c")}
	if got := c.Plan("", brig.Limits{}, "z.c", "a.h", "-o {file}.c", "c").Build.Argv; !slices.Equal(got, list{"cc", "./-o {file}.c", "./z.c", "main.c"}) {
		t.Errorf("got %q", got)
	}
}

func TestBadTablesAreRefused(t *testing.T) {
	for want, tables := range map[string]map[string]Config{
		"needs command, file and run": {"pyhton": {Command: "python3"}},
		"is relative":                 {"python": {Command: ".venv/bin/python"}},
		"only JavaScript":             {"python": {Command: "builtin"}},
		"unknown placeholder {src}":   {"c": {Compile: list{"gcc", "{src}"}}},
		"needs artifacts":             {"python": {Compile: list{"true"}}},
		"leaves /box":                 {"c": {Artifacts: list{"../main"}}},
		"not a name inside /box":      {"c": {File: "../main.c"}},
		"positive":                    {"c": {TimeFactor: math.NaN()}},
		"not an absolute path":        {"c": {Mounts: list{"include"}}},
		"already stands for python":   {"c": {Aliases: list{"Py"}}},
		"one language":                {"js": {}, "javascript": {}},
		`unknown language "cobol"`:    {"bash": {With: list{"cobol"}}},
	} {
		if _, err := NewSet(tables, ""); !errors.Is(err, brig.ErrInvalidRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestForeignRoot(t *testing.T) {
	look := func(_ context.Context, program string) (string, error) {
		if program == "python" {
			return "/opt/conda/bin/python", nil
		}
		return "", fs.ErrNotExist
	}
	find := func(tables map[string]Config, name string) (*Toolchain, error) {
		return lookup(t, tables, "", name).InRoot(t.Context(), `image "small"`, look)
	}
	if got, err := find(nil, "python"); err != nil || got.Command != "/opt/conda/bin/python" || !slices.Equal(got.Path, list{"/opt/conda/bin"}) {
		t.Errorf("python: %+v, %v", got, err)
	}
	if got, err := find(nil, "ts"); err != nil || !got.Builtin {
		t.Errorf("without Node: %+v, %v", got, err)
	}
	for name, tables := range map[string]map[string]Config{"c": nil, "ts": {"js": {Command: "bun"}}} {
		if _, err := find(tables, name); !errors.Is(err, brig.ErrUnsupported) || !strings.Contains(err.Error(), `image "small"`) || fault.From(err).Hint == "" {
			t.Errorf("%s: %v", name, err)
		}
	}
}

var javaNames = map[string][2]string{
	"":                                      {"Main.java", "Main"},
	"public final class Answer<T> {}":       {"Answer.java", "Answer"},
	"package a.b; public record É(int x){}": {"É.java", "a.b.É"},
	"class Util {} class Solver { public static void main(String[] a) {} }":                             {"Main.java", "Solver"},
	"class A { static void main(int n) {} } public class B { static void main(String[] a) {} }":         {"B.java", "B"},
	"// public class No\r/* public class No */ @A(x = B.class) public class Yes { public class No {} }": {"Yes.java", "Yes"},
	`class A { char c = '"'; String s = "\"} public class No {", t = """ "} """; } public enum Yes {}`:  {"Yes.java", "Yes"},

	`public cl\u0061ss \uuu0041b {}`:                                  {"Ab.java", "Ab"},
	`// \u000a public class Yes {} // \\u000a public class No {}`:     {"Yes.java", "Yes"},
	`class A { String s = "\u005c"{"; } /* \u002a/ public class B {}`: {"B.java", "B"},
	`public class \ud835\udc00£e\u0301\u200b_ {}`:                     {"𝐀£e\u0301_.java", "𝐀£e\u0301_"},

	"public class A { static class B { public static void main(String... a) {} } }":                            {"A.java", "A$B"},
	"public class A { static void main(int n) {} } class B { public static void main(String a[]) {} }":         {"A.java", "B"},
	"public class A { void main(String[] a) {} } class B { static public void main(String[] a) {} }":           {"A.java", "B"},
	"class T { public static void main(String[] a) {} } class Main { public static void main(String[] a) {} }": {"Main.java", "Main"},
	"class A { Object record = new Object() { void main() {} }; } record B(@C({1}) int n) { void main() {} }":  {"Main.java", "B"},
	"public record Point(int x) {} void main() {}":                                                             {"Main.java", "Main"},
}

func TestJavaFileIsNamedAfterItsPublicClass(t *testing.T) {
	for code, want := range javaNames {
		if file, class := nameJava(code); [2]string{file, class} != want {
			t.Errorf("%s: got %s and %s, want %s", code, file, class, want)
		}
	}
}

func FuzzJavaNamesAreHarmless(f *testing.F) {
	for code := range javaNames {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code string) {
		file, class := nameJava(code)
		if !fs.ValidPath(file) || len(file) > 255 || strings.ContainsAny(file+class, "-@/ \x00") {
			t.Errorf("%q gave %q and %q", code, file, class)
		}
	})
}

func FuzzExpandKeepsAllButPlaceholders(f *testing.F) {
	f.Add(`{file} ${HOME} ${file} {{bin}} {} {`)
	f.Fuzz(func(t *testing.T, text string) {
		if got := expand(text, func(name string) string { return "{" + name + "}" }); got != text {
			t.Errorf("%q became %q", text, got)
		}
	})
}

func TestShellCodeGetsUnixLineEndings(t *testing.T) {
	bash := &Toolchain{Language: lookup(t, nil, "", "bash")}
	for code, want := range map[string]string{"a\r\nb\r\n": "a\nb\n", "a\rb\r": "a\nb\n", "echo '\r'\n": "echo '\r'\n"} {
		if got := bash.Plan(code, brig.Limits{}).Source.Text; got != want {
			t.Errorf("%q became %q", code, got)
		}
	}
}
