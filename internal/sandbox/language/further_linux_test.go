package language_test

import (
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// Each program prints its input, its argument and a number from a second file. Given the input "m", it
// takes memory without end. It is saved as a Windows editor would save it, and has a judge's stack.
func TestFurtherLanguages(t *testing.T) {
	for language, c := range map[string]struct{ tool, code, file, text, broken string }{
		"pypy": {"pypy3", "import sys, lib\ns, kept = input(), []\nwhile s == 'm': kept.append([1] * 99999)\nprint(s, sys.argv[1], lib.N)",
			"lib.py", "N = 42", ""},
		"kotlin": {"kotlinc", "package p\nfun main(a: Array<String>) {\n val s = readLine()\n val kept = ArrayList<IntArray>()\n while (s == \"m\") kept.add(IntArray(99999))\n println(\"$s ${a[0]} $N\")\n}",
			"lib.kt", "package p\nval N = 42", ""}, // its compiler takes seconds to start
		"csharp": {"mcs", "using System;\nclass A { static void Main(string[] a) {\n var s = Console.ReadLine();\n for (object kept = null; s == \"m\";) kept = new[] { kept, new string('x', 99999) };\n Console.WriteLine($\"{s} {a[0]} {Lib.N}\");\n} }",
			"lib.cs", "class Lib { public static System.Numerics.BigInteger N = 42; }", "class A { x }"},
		"pascal": {"fpc", "uses lib;\nvar s: string;\nbegin\n readln(s);\n while s = 'm' do fillchar(getmem(999999)^, 999999, 1);\n writeln(s, ' ', paramstr(1), ' ', N)\nend.",
			"lib.pas", "unit lib; interface const N = 42; implementation end.", "begin x end."},
		"haskell": {"ghc", "import Lib\nimport System.Environment\nmain = do\n  s <- getLine\n  [a] <- getArgs\n  let kept = [length s ..]\n  putStrLn (unwords [s, a, show (if s == \"m\" then sum kept + length (reverse kept) else n)])",
			"Lib.hs", "module Lib where\nn = 42 :: Int", "main = x"},
		"ocaml": {"ocamlopt", "let s = read_line () and kept = ref []\nlet () = while s = \"m\" do kept := Bytes.make 99999 'x' :: !kept done;\n Printf.printf \"%s %s %d\\n\" s Sys.argv.(1) Zlib.n",
			"zlib.ml", `let n = 40 + List.length (Str.split (Str.regexp " ") "a b")`, "let () = x"},
		"ruby": {"ruby", "require_relative 'lib'\ns, kept = STDIN.gets.chomp, []\nkept << 'x' * 99999 while s == 'm'\ndef depth(n) = n == 0 ? N : depth(n - 1)\nputs \"#{s} #{ARGV[0]} #{depth(100000)}\"",
			"lib.rb", "N = 42", ""},
		"php": {"php", "<?php\nrequire 'lib.php';\n$s = trim(fgets(STDIN));\nwhile ($s == 'm') $kept[] = str_repeat('x', 99999);\necho \"$s $argv[1] $n\\n\";",
			"lib.php", "<?php $n = 42;", ""},
		"lua": {"lua5.4", "local s, kept = io.read(), {}\nwhile s == 'm' do kept[#kept + 1] = ('x'):rep(99):rep(999) end\nprint(s .. ' ' .. arg[1] .. ' ' .. require 'lib')",
			"lib.lua", "return 42", ""},
		"perl": {"perl", "#!/usr/bin/perl -w\nuse Lib;\nchomp(my $s = <STDIN>);\nmy @kept;\npush @kept, $s x 99999 while $s eq 'm';\nprint \"$s $ARGV[0] \", Lib::n(), \"\\n\";",
			"Lib.pm", "package Lib; sub n { 42 } 1;", ""},
		"r": {"Rscript", "source('lib.R')\ns <- readLines('stdin')\nkept <- list()\nwhile (s == 'm') kept <- list(kept, numeric(999999))\nwriteLines(paste(s, commandArgs(TRUE), n))",
			"lib.R", "n <- 42", ""},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, c.tool, "see .ci/setup/languages.sh")
			run := native(t, "")
			req := brig.Request{
				Language: language, Code: "\uFEFF" + strings.ReplaceAll(c.code, "\n", "\r\n"), Files: []brig.File{{Path: c.file, Text: c.text}},
				Stdin: "é\n", Args: []string{"-ü"}, Env: map[string]string{"ONLINE_JUDGE": "1"}, Limits: brig.Limits{StackBytes: 256 << 20},
			}
			if res := run(req, brig.OK, ""); res.Stdout != "é -ü 42\n" || res.Stderr != "" {
				t.Errorf("printed %q and %q", res.Stdout, res.Stderr)
			}
			req.Stdin = "m\n"
			run(req, brig.MemoryLimit, "")
			if c.broken != "" {
				run(brig.Request{Language: language, Code: c.broken}, brig.CompileError, "main.")
			}
		})
	}
}

func TestSQLQueriesTheTablesThatItsInputMakes(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "sqlite3", "apt install sqlite3")
	run := native(t, "")
	const tables = "create table t(a, b); insert into t values ('é', 42);"
	run(brig.Request{Language: "sql", Code: "\uFEFFselect *\r\nfrom t", Stdin: tables, Args: []string{"-csv", "-header"}}, brig.OK, "a,b\n\"é\",42\n")
	if res := run(brig.Request{Language: "sql", Code: "select * from t;\nselect 1;"}, brig.Failed, "no such table"); res.Stdout != "" {
		t.Errorf("it went on after an error, and printed %q", res.Stdout)
	}
}
