package judge_test

import (
	"path"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestABrokenDriverIsNotTheContestantsFault(t *testing.T) {
	runner := native(t, "")
	// Each driver has a @ where an error of syntax or of types can go. Its solution is fine, but lacks what the driver calls.
	for _, c := range []struct{ language, tool, stem, file, driver, mistyped, right, lacking string }{
		{"java", "javac", "Echo", "grader.java", "public class grader { public static void main(String[] a) { @ System.out.println(Echo.seven()); } }",
			`int n = "";`, "public class Echo { static int seven() { return 7; } }", "public class Echo {}"},
		{"kotlin", "kotlinc", "echo", "grader.kt", "fun main() { @ println(seven()) }", "", "", "fun six() = 6"},
		{"csharp", "mcs", "echo", "grader.cs", "class G { static void Main() { @ System.Console.WriteLine(Echo.Seven()); } }",
			`int n = "";`, "class Echo { public static int Seven() { return 7; } }", "class Other {}"},
		{"go", "go", "echo", "grader.go", "package main\nimport \"os\"\nfunc main() { @ os.Stdout.WriteString(seven()) }",
			`var _ int = "";`, "package main\nfunc seven() string { return \"7\" }", "package main"},
		{"rust", "rustc", "echo", "grader.rs", "mod echo;\nfn main() { @ println!(\"{}\", echo::seven()); }", `let _: i32 = "";`, "pub fn seven() -> i32 { 7 }", "fn six() {}"},
		{"pascal", "fpc", "echo", "grader.pas", "uses echo; var n: longint; p: TPair; begin @ p.a := seven; writeln(p.a) end.",
			"n := 'no';", "unit echo; interface type TPair = record a: longint end; const seven = 7; implementation end.", "unit echo; interface implementation end."},
		{"haskell", "ghc", "Echo", "grader.hs", "import Echo\nmain = do { @ print seven }", "", "module Echo where\nseven = 7 :: Int", "module Echo where"},
		{"ocaml", "ocamlopt", "echo", "grader.ml", "let () = @ print_int Echo.seven", `print_int "";`, "let seven = 7", "let six = 6"},
		{"ruby", "ruby", "echo", "grader.rb", "require './echo'\n@ puts seven", "", "def seven = 7", "def ("},
		{"lua", "lua5.4", "echo", "grader.lua", "require 'echo'\n@ print(seven)", "", "seven = 7", "seven = = 7"},
		{"php", "php", "echo", "grader.php", "<?php require 'echo.php'; @ echo $seven;", "", "<?php $seven = 7;", "<?php $seven = ;"},
	} {
		t.Run(c.language, func(t *testing.T) {
			testenv.Tool(t, c.tool, "see .ci/setup/languages.sh")
			try := func(slip, solution, want string) {
				t.Helper()
				d := drafted(problem.Task{Stems: []string{c.stem}, Drivers: map[string]string{c.language: c.file}}, "7")
				d.include(c.language, c.file, strings.Replace(c.driver, "@", slip, 1))
				if res := judged(t, runner, d.load(t), in(c.language, solution), want); want == "JE" {
					contains(t, res.Message, c.file)
				}
			}
			try("", c.lacking, "CE")
			if c.right == "" { // its compiler takes seconds
				try(") = (", c.lacking, "JE")
				return
			}
			try("", c.right, "AC")
			try(") = (", c.right, "JE")
			if c.mistyped != "" {
				try(c.mistyped, c.right, "JE")
			}
		})
	}
}

func TestABrokenLibraryIsNotTheContestantsFault(t *testing.T) {
	runner := native(t, "")
	for name, want := range map[string]string{"right.py": "AC", "broken.py": "JE"} {
		d := drafted(problem.Task{}, "7")
		d.include("python", name, map[string]string{"AC": "seven = 7", "JE": "seven = ("}[want])
		judged(t, runner, d.load(t), python("from "+strings.TrimSuffix(name, path.Ext(name))+" import seven\nprint(seven)"), want)
	}
}
