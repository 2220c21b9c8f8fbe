package warm

import (
	"bytes"
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

var (
	//go:embed sitecustomize.py
	pythonHook string
	//go:embed ending.py
	pythonEnding string
	//go:embed prelude.cjs
	nodePrelude string
	//go:embed start.cjs
	nodeHook string
)

const (
	// pythonFolder is in the work directory until the interpreter has read it.
	pythonFolder = ".brig-start"
	// nodePreludePath stays, since worker threads and forked children load it again.
	nodePreludePath = "/dev/shm/.brig.cjs"
	// roomForPrelude is the least disk limit of which the prelude may take a page.
	roomForPrelude = 64 << 10
	// pipeBytes is what a pipe holds before its reader starts.
	pipeBytes = 64 << 10
	// longestArgs keeps to arguments that execve would never refuse.
	longestArgs = 32 << 10
)

// WithPrelude returns the command and the files with which a Node program keeps all of its output.
// Any other command is returned as it is.
func WithPrelude(t *language.Toolchain, argv []string, limits brig.Limits) ([]string, []brig.File) {
	if t == nil || t.Builtin || argv[0] != t.Command || limits.DiskBytes < roomForPrelude ||
		!slices.Contains([]string{"javascript", "typescript"}, t.Language.Name) || !strings.HasPrefix(path.Base(t.Command), "node") {
		return argv, nil
	}
	return slices.Concat(argv[:1], []string{"--require=" + nodePreludePath}, argv[1:]), []brig.File{{Path: nodePreludePath, Text: nodePrelude}}
}

// A Recipe starts an interpreter with a cold run's command, and holds it just before it opens its script.
type Recipe struct {
	argv   []string
	files  []brig.File
	python bool
}

// For returns the recipe that stands in for a cold command, without the request's arguments, or nil where
// a warm start could behave differently.
func For(t *language.Toolchain, cold []string, req *brig.Request) *Recipe {
	// An interpreter reads its environment, and finds its modules, as it starts. With a library, the
	// environment is brig's own.
	library := req.Live.Peer.Library
	if t == nil || t.Builtin || req.Cold || req.Cwd != "" || len(req.Env) > 0 && library == nil || len(cold) < 2 || cold[0] != t.Command || len(Message(req)) > longestArgs {
		return nil
	}
	switch {
	case t.Language.Name == "python" && len(cold) == 2 && !pythonCouldTell(req):
		return &Recipe{argv: cold, python: true, files: append([]brig.File{
			{Path: pythonFolder + "/sitecustomize.py", Text: pythonHook},
			{Path: pythonFolder + "/ending.py", Text: pythonEnding},
			{Path: pythonFolder + "/preload", Text: strings.Join(t.Language.Preload, " ")},
			{Path: pythonFolder + "/library", Text: names(Modules(library, ""))},
		}, Modules(library, pythonFolder)...)}
	case cold[1] == "--require="+nodePreludePath && !nodeCouldTell(req):
		// The run's own files put the plain prelude back.
		return &Recipe{argv: cold, files: []brig.File{{Path: nodePreludePath, Text: nodePrelude + nodeHook}}}
	}
	return nil
}

// Modules returns a library's files, in a folder. The library may be nil.
func Modules(library *dialogue.Library, folder string) (files []brig.File) {
	if library != nil {
		for _, m := range library.Modules {
			files = append(files, brig.File{Path: path.Join(folder, m.Name), Text: m.Source})
		}
	}
	return files
}

func names(files []brig.File) (list string) {
	for _, f := range files {
		list += f.Path + " "
	}
	return list
}

// aboutTheProcess are the words with which code asks the kernel how, when and by whom its process was started,
// or counts on its not leading a process group.
var aboutTheProcess = []string{"cmdline", "/environ", "ppid", "create_time", "setsid", "getsid", "setpg", "getpg", "-process.pid"}

func pythonCouldTell(req *brig.Request) bool {
	isModule := func(f brig.File) bool { return slices.Contains([]string{".py", ".pyc", ".so"}, path.Ext(f.Path)) }
	return slices.ContainsFunc(req.Files, isModule) || mentions(req, aboutTheProcess...) ||
		mentions(req, "gc.get_", "gc.freeze", "__cached__", "atexit._", "settrace", "setprofile", "sys.monitoring", "addaudithook") // would see ending.py
}

func nodeCouldTell(req *brig.Request) bool {
	return slices.ContainsFunc(req.Files, func(f brig.File) bool { return path.Base(f.Path) == "package.json" }) || // Node has looked already
		mentions(req, aboutTheProcess...) ||
		mentions(req, "uptime", "performance", "perf_hooks", "moduleLoadList") || // its clocks count from its start
		mentions(req, "process.stdin") && mentions(req, "readFileSync", "readSync") // works only if the input is there first
}

// mentions reports whether the code, or a script among the files, has one of the words. One that is too
// large to be in memory may have any.
func mentions(req *brig.Request, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		return strings.Contains(req.Code, word) || slices.ContainsFunc(req.Files, func(f brig.File) bool {
			return slices.Contains([]string{".js", ".cjs", ".mjs", ".ts", ".cts", ".mts"}, path.Ext(f.Path)) &&
				(f.Spooled != nil || strings.Contains(f.Text, word) || bytes.Contains(f.Bytes, []byte(word)))
		})
	})
}

// command starts the interpreter in a cold run's environment.
func (r *Recipe) command(env []string) provider.Command {
	if !r.python {
		return provider.Command{Argv: r.argv, Env: env}
	}
	const variable = "PYTHONPATH="
	hooked := variable + provider.WorkDir + "/" + pythonFolder
	env = slices.Clone(env)
	if i := slices.IndexFunc(env, func(v string) bool { return strings.HasPrefix(v, variable) }); i < 0 {
		env = append(env, hooked)
	} else {
		env[i] = strings.TrimSuffix(hooked+":"+env[i][len(variable):], ":")
	}
	return provider.Command{Argv: r.argv, Env: env}
}

// Message is what a waiting interpreter is sent, as Command.Resume, to run the request's script: the length of
// the rest in eight digits, a letter for the kind of stdin, and each argument with a NUL after it.
func Message(req *brig.Request) string {
	var body strings.Builder
	switch size := len(req.Stdin) + len(req.StdinBytes); {
	case req.Live.Stdin != nil:
		body.WriteByte('l') // live
	case req.SpooledStdin != nil:
		body.WriteByte('m')
	case size == 0:
		body.WriteByte('0')
	case size <= pipeBytes:
		body.WriteByte('s') // short
	default:
		body.WriteByte('m') // more
	}
	for _, arg := range req.Args {
		body.WriteString(arg + "\x00")
	}
	return fmt.Sprintf("%08d%s", body.Len(), &body)
}
