package language

import "slices"

// The roles in which brig's own executable is the toolchain.
const (
	// RoleJavaScript runs a script on the built-in engine: ROLE FILE ARG...
	RoleJavaScript = "brig-js"
	// RoleTypeScript turns TypeScript into main.cjs, which may need main.mjs: ROLE FILE
	RoleTypeScript = "brig-ts"
)

// builtinCommand, as a language's command, asks for the built-in engine even where there is Node.
const builtinCommand = "builtin"

// A recipe is what an operator can say of a language, and what only brig's own languages have.
type recipe struct {
	Config
	// programs are looked for in turn where no command is configured, and install says how to get one.
	programs []string
	install  string
	// helpers are other programs that the recipe calls. Without one, the language is not installed.
	helpers []string
	// alsoCompiles are the extensions of {sources} that are no program by themselves.
	alsoCompiles []string
	// locate asks a program, which may be a version manager's shim, where it really lives.
	locate locator
	// builtin replaces Run where the built-in JavaScript engine runs the code.
	builtin []string
	// name chooses the file's name, and Java's main class, from the code.
	name func(code string) (file, class string)
	// needsLF is set where a carriage return would become part of a word.
	needsLF    bool
	compileEnv map[string]string
	// judgedCompile and judgedRun are the flags by which contest judges tell this language's code that it is judged.
	judgedCompile, judgedRun []string
	// outOfMemory is what the runtime prints when it reaches a heap limit that Run derived from the run's,
	// or is refused a block that is larger than the machine.
	outOfMemory []string
}

type (
	list = []string
	vars = map[string]string
)

func builtins() map[string]recipe {
	const installNode, nodeOutOfMemory = "install Node.js", "JavaScript heap out of memory"
	node := func() list {
		return list{"{command}", "--max-old-space-size={memory_mib}", "--stack-size={frames_kib}"}
	}
	return map[string]recipe{
		"python": {
			Config: Config{
				Aliases: list{"py", "python3", "py3"}, Extensions: list{".py"}, File: "main.py",
				Run: list{"{command}", "{file}"},
				// Numerical libraries would start a thread for each of the host's cores.
				Env: vars{"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1", "MPLBACKEND": "Agg",
					"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "NUMEXPR_NUM_THREADS": "1"},
			},
			programs: list{"python3", "python"}, install: "install Python 3", locate: locatePython,
		},
		"javascript": {
			Config: Config{
				Aliases: list{"js", "node", "nodejs"}, Extensions: list{".js", ".mjs", ".cjs"}, File: "main.js",
				Run: append(node(), "{file}"),
			},
			programs: list{"node", "nodejs"}, install: installNode, locate: locateNode, outOfMemory: list{nodeOutOfMemory}, name: nameScript,
			builtin: list{RoleJavaScript, "{file}"},
		},
		"typescript": {
			Config: Config{
				Aliases: list{"ts"}, Extensions: list{".ts", ".mts", ".cts"}, File: "main.ts",
				Compile: list{RoleTypeScript, "{file}"}, Artifacts: list{"main.[cm]js"},
				Run: append(node(), "--enable-source-maps", "main.cjs"),
			},
			programs: list{"node", "nodejs"}, install: installNode, locate: locateNode, outOfMemory: list{nodeOutOfMemory},
			builtin: list{RoleJavaScript, "main.cjs"},
		},
		"bash": {
			Config: Config{
				Aliases: list{"sh", "shell"}, Extensions: list{".sh", ".bash"}, File: "main.sh",
				Run: list{"{command}", "{file}"}, With: list{"python", "javascript"},
			},
			programs: list{"bash"}, install: "install bash", needsLF: true,
		},
		"c": {
			Config: Config{
				Extensions: list{".c"}, File: "main.c", Artifacts: list{"main"}, Run: list{"./main"},
				Compile: list{"{command}", "-std=gnu17", "-O2", "-pipe", "-pthread", "-o", "main", "{file}", "-lm"},
			},
			programs: list{"gcc", "cc", "clang"}, install: "install gcc (Debian: apt install build-essential)",
			judgedCompile: list{"-DONLINE_JUDGE"},
		},
		"cpp": {
			Config: Config{
				Aliases: list{"c++", "cxx", "cc"}, Extensions: list{".cpp", ".cc", ".cxx", ".c++"}, File: "main.cpp",
				Artifacts: list{"main"}, Run: list{"./main"},
				Compile: list{"{command}", "-std=gnu++20", "-O2", "-pipe", "-pthread", "-o", "main", "{file}"},
			},
			programs: list{"g++", "c++", "clang++"}, install: "install g++ (Debian: apt install build-essential)",
			judgedCompile: list{"-DONLINE_JUDGE"},
		},
		"go": {
			Config: Config{
				Aliases: list{"golang"}, Extensions: list{".go"}, File: "main.go", Artifacts: list{"main"}, Run: list{"./main"},
				Compile: list{"{command}", "build", "-buildmode=exe", "-buildvcs=false", "-ldflags=-s -w", "-o", "main", "{file}"},
				Env:     vars{"GOMEMLIMIT": "{heap_mib}MiB"},
			},
			programs: list{"go"}, install: "install Go from go.dev/dl", locate: locateGo,
			// GOMAXPROCS bounds both the compilers that run at once and their threads. Without a HOME, go
			// starts no telemetry process.
			compileEnv: vars{"GOMAXPROCS": "4", "GOCACHE": "/tmp/go-build", "GOPATH": "/tmp/go", "HOME": "",
				"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOPROXY": "off", "GOMEMLIMIT": "off"},
		},
		"rust": {
			Config: Config{
				Aliases: list{"rs"}, Extensions: list{".rs"}, File: "main.rs", Artifacts: list{"main"}, Run: list{"./main"},
				Compile: list{"{command}", "--edition=2021", "-O", "-Ccodegen-units=1", "-Cstrip=debuginfo", "-o", "main", "{file}"},
				With:    list{"c"}, // its linker
			},
			programs: list{"rustc"}, install: "install Rust with rustup", locate: locateRust,
			judgedCompile: list{"--cfg=ONLINE_JUDGE", "--cfg=online_judge"},
		},
		"java": {
			Config: Config{
				Extensions: list{".java"}, File: "Main.java", Artifacts: list{".classes/**"},
				Compile: list{"{command}", "-J-XX:+UseSerialGC", "-J-XX:TieredStopAtLevel=1", "-J-XX:-UsePerfData", "-J-Xmx{heap_mib}m",
					"-encoding", "UTF-8", "-proc:none", "-cp", ".:*", "-d", ".classes", "{file}"},
				Run: slices.Concat(list{"{bin}/java"}, jvmFlags(), list{"-cp", ".classes:.:*", "{class}"}),
			},
			programs: list{"javac"}, install: "install a JDK (Debian: apt install default-jdk-headless)",
			locate: locateJava, name: nameJava, outOfMemory: list{jvmOutOfMemory},
			judgedRun: list{"-DONLINE_JUDGE=true"},
		},
	}
}

const jvmOutOfMemory = "java.lang.OutOfMemoryError: Java heap space"

// jvmFlags let garbage fill only the first size, which fits the limit. The heap grows past that for live data
// alone, and shrinks back at once. A small young generation leaves most of it to one large array.
func jvmFlags() list {
	return list{"-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:ActiveProcessorCount=2",
		"-Xms{heap_mib}m", "-Xmx{memory_mib}m", "-Xmn{young_mib}m",
		"-XX:MinHeapFreeRatio=2", "-XX:MaxHeapFreeRatio=4", "-XX:-ShrinkHeapInSteps",
		"-Xss{stack_kib}k", "-Dfile.encoding=UTF-8"}
}
