package language

import (
	"path"
	"slices"
	"strings"
)

const (
	// OCaml links modules in the order given, so each must follow those that it uses.
	compileOCaml = `"$1/ocamldep" -sort "${@:2}" | xargs "$0" -O3 -inline 100 -w -a -I +str -I +unix str.cmxa unix.cmxa -o main`
	// The input is SQL too: it makes the tables that the code then queries.
	runSQL = `code=$1; shift; exec "$0" -batch -bail db.sqlite ".read |cat" ".read '$code'" "$@"`
)

// further holds the languages of contests and courses that a machine seldom has. None is asked anything
// where the system installed it, so that a session, which looks for them all, starts no program for them.
func further() map[string]recipe {
	apt := func(name, pkg string) string { return "install " + name + " (Debian: apt install " + pkg + ")" }
	return map[string]recipe{
		"pypy": {
			Config: Config{
				Aliases: list{"pypy3"}, File: "main.py", Run: list{"{command}", "{file}"},
				// The nursery would otherwise follow the processor's cache, which may be larger than the limit.
				Env: vars{"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1", "PYPY_GC_NURSERY": "4MB", "PYPY_GC_MAX": "{heap_mib}MB"},
			},
			programs: list{"pypy3"}, install: apt("PyPy", "pypy3"), locate: unlessInSystem(locatePython), outOfMemory: list{"\nMemoryError\n"},
		},
		"kotlin": {
			Config: Config{
				Aliases: list{"kt"}, Extensions: list{".kt"}, File: "Main.kt", Artifacts: list{"main.jar"}, With: list{"java"},
				Compile: list{"{command}", "-include-runtime", "-d", "main.jar", "{file}", "{sources}"},
				Run:     slices.Concat(list{"java"}, jvmFlags(), list{"-jar", "main.jar"}),
			},
			programs: list{"kotlinc"}, helpers: list{"java"}, install: apt("Kotlin", "kotlin"),
			compileEnv:  vars{"JAVA_OPTS": "-XX:-PrintWarnings -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -Xmx{heap_mib}m -Xss16m"},
			outOfMemory: list{jvmOutOfMemory}, judgedRun: list{"-DONLINE_JUDGE=true"},
		},
		"csharp": {
			Config: Config{
				Aliases: list{"c#", "cs"}, Extensions: list{".cs"}, File: "main.cs", Artifacts: list{"main.exe"},
				Compile: list{"{command}", "-optimize+", "-unsafe", "-codepage:utf8", "-r:System.Numerics", "-out:main.exe", "{file}", "{sources}"},
				Run:     list{"mono", "main.exe"},
				Env:     vars{"MONO_GC_PARAMS": "soft-heap-limit={heap_mib}m"},
			},
			programs: list{"mcs"}, helpers: list{"mono"}, install: apt("Mono", "mono-mcs"),
			outOfMemory: list{"System.OutOfMemoryException"}, judgedCompile: list{"-define:ONLINE_JUDGE"},
		},
		"pascal": {
			Config: Config{
				Aliases: list{"pas", "fpc"}, Extensions: list{".pas", ".pp", ".dpr"}, File: "main.pas", Artifacts: list{"main"}, Run: list{"./main"},
				Compile: list{"{command}", "-O2", "-Sg", "-XS", "-l-", "-v0ew", "-omain", "{file}"},
			},
			programs: list{"fpc"}, helpers: list{"ld"}, install: apt("Free Pascal", "fp-compiler"),
			outOfMemory: list{"Runtime error 203 ", "EOutOfMemory: "}, judgedCompile: list{"-dONLINE_JUDGE"},
		},
		"haskell": {
			Config: Config{
				Aliases: list{"hs", "ghc"}, Extensions: list{".hs"}, File: "main.hs", Artifacts: list{"main"}, Run: list{"./main"}, With: list{"c"},
				Compile: list{"{command}", "-O2", "-v0", "-rtsopts=ignoreAll", "-optl-s", "-outputdir", "/tmp/ghc", "-o", "main", "{file}"},
			},
			programs: list{"ghc"}, install: apt("GHC", "ghc"),
			outOfMemory: list{": Unable to commit "}, judgedCompile: list{"-DONLINE_JUDGE"},
		},
		"ocaml": {
			Config: Config{
				Aliases: list{"ml"}, Extensions: list{".ml"}, File: "main.ml", Artifacts: list{"main"}, Run: list{"./main"}, With: list{"c"},
				Compile: list{"bash", "-c", compileOCaml, "{command}", "{bin}", "{sources}", "{file}"},
			},
			programs: list{"ocamlopt"}, helpers: list{"ocamldep"}, install: apt("OCaml", "ocaml"),
			alsoCompiles: list{".mli"}, outOfMemory: list{"Fatal error: exception Out_of_memory", "Fatal error: exception Out of memory"},
		},
		"ruby": {
			Config: Config{
				Aliases: list{"rb"}, Extensions: list{".rb"}, File: "main.rb", Run: list{"{command}", "{file}"},
				Env: vars{"RUBY_THREAD_VM_STACK_SIZE": "{frames_kib}000"},
			},
			programs: list{"ruby"}, install: apt("Ruby", "ruby"), locate: unlessInSystem(locateBy("-e", "print RbConfig.ruby")),
			needsLF: true, outOfMemory: list{"failed to allocate memory (NoMemoryError)"},
		},
		"php": {
			Config: Config{
				Extensions: list{".php"}, File: "main.php",
				Run: list{"{command}", "-d", "memory_limit=-1", "-d", "display_errors=stderr", "-d", "log_errors=0", "{file}"},
			},
			programs: list{"php"}, install: apt("PHP", "php-cli"), locate: unlessInSystem(locateBy("-r", "echo PHP_BINARY;")),
			outOfMemory: list{"Fatal error: Out of memory", "\nOut of memory\n"},
		},
		"lua": {
			Config:   Config{Extensions: list{".lua"}, File: "main.lua", Run: list{"{command}", "{file}"}},
			programs: list{"lua5.4", "lua", "lua5.3"}, install: apt("Lua", "lua5.4"), outOfMemory: list{": not enough memory\n"},
		},
		"perl": {
			Config:   Config{Aliases: list{"pl"}, Extensions: list{".pl"}, File: "main.pl", Run: list{"{command}", "-I.", "{file}"}},
			programs: list{"perl"}, install: apt("Perl", "perl"), locate: unlessInSystem(locateBy("-e", "print $^X")),
			needsLF: true, outOfMemory: list{"Out of memory!\n", "Out of memory in perl:"},
		},
		"r": {
			Config: Config{
				Aliases: list{"rscript"}, Extensions: list{".r"}, File: "main.R", Run: list{"{command}", "--vanilla", "{file}"},
				Env: vars{"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "TZ": "UTC"},
			},
			programs: list{"Rscript"}, install: apt("R", "r-base-core"), needsLF: true, outOfMemory: list{"cannot allocate vector of size"},
		},
		"sql": {
			Config: Config{
				Aliases: list{"sqlite", "sqlite3"}, Extensions: list{".sql"}, File: "main.sql",
				Run: list{"/bin/sh", "-c", runSQL, "{command}", "{file}"},
			},
			programs: list{"sqlite3"}, install: apt("SQLite", "sqlite3"),
		},
	}
}

// addFurther leaves to an operator's own languages the names and extensions that they use. A table that is
// a whole recipe replaces the one of its name, of which it expects nothing.
func (s *Set) addFurther(tables map[string]Config) {
	var taken []string
	for name, c := range tables {
		if c.Command != "" && c.File != "" && len(c.Run) > 0 {
			taken = slices.Concat(taken, c.Aliases, list{name})
			if len(c.Extensions) == 0 {
				taken = append(taken, path.Ext(c.File))
			}
		}
	}
	isTaken := func(name string) bool {
		return slices.ContainsFunc(taken, func(other string) bool { return strings.EqualFold(name, other) })
	}
	for name, r := range further() {
		if !isTaken(name) {
			r.Aliases, r.Extensions = slices.DeleteFunc(r.Aliases, isTaken), slices.DeleteFunc(r.Extensions, isTaken)
			s.add(&Language{Name: name, recipe: r})
		}
	}
}
