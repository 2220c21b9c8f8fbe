package warm

import (
	_ "embed"
	"fmt"
	"maps"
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
	// longestPrivate bounds an environment that a pool keeps as a key.
	longestPrivate = 8 << 10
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

// A Cold is how a request would start without a pool.
type Cold struct {
	Toolchain *language.Toolchain
	// Argv lacks the request's arguments.
	Argv []string
	// Env is the whole environment, and Base what that would be without the request's variables.
	Env, Base []string
	// Settings are files of brig's own, outside the work directory, that are there from the start.
	Settings []brig.File
}

// A Recipe starts an interpreter with a cold run's command, and holds it just before it opens its script.
type Recipe struct {
	// Env is what the interpreter starts with. If Private is set, that holds variables of the request's.
	Env     []string
	Private bool

	argv, preload []string
	settings      []brig.File
	library       *dialogue.Library
	python        bool
}

// Knows reports whether there can be a recipe for the toolchain.
func Knows(t *language.Toolchain) bool {
	return t != nil && !t.Builtin && slices.Contains([]string{"python", "javascript", "typescript"}, t.Language.Name)
}

// For returns the recipe that stands in for a cold start, and what to send its interpreter as Command.Resume.
// The recipe is nil where a warm start could behave differently.
func For(cold Cold, req *brig.Request) (_ *Recipe, resume string) {
	t := cold.Toolchain
	if !Knows(t) || req.Cold || req.Cwd != "" || len(cold.Argv) < 2 || cold.Argv[0] != t.Command {
		return nil, ""
	}
	r := &Recipe{Env: cold.Env, argv: cold.Argv, preload: t.Language.Preload, settings: cold.Settings, library: req.Live.Peer.Library}
	variables := len(req.Env) > 0 && r.library == nil // with a library, the environment is brig's own
	switch {
	case t.Language.Name == "python" && len(cold.Argv) == 2 && !pythonCouldTell(req):
		modules := pythonModules(req)
		if variables && changesStart(req, r.preload) || len(req.Files) > 0 && searchesWorkDir(cold.Env) || slices.ContainsFunc(modules, isStandard) {
			return nil, ""
		}
		var late []string
		// A preloaded module may have read any variable, so it must have been loaded with these very ones.
		if r.python, r.Private = true, variables && len(r.preload) > 0; variables && !r.Private {
			r.Env, late = cold.Base, slices.Sorted(maps.Keys(req.Env))
		}
		if len(r.preload) == 0 {
			modules = nil
		}
		if resume = message(req, pythonFields(cold, late, modules)); r.Private && len(strings.Join(r.Env, "")) > longestPrivate {
			return nil, ""
		}
	case cold.Argv[1] == "--require="+nodePreludePath && !variables && len(cold.Settings) == 0 && !nodeCouldTell(req):
		resume = message(req, nil)
	}
	if resume == "" || len(resume) > longestArgs {
		return nil, ""
	}
	return r, resume
}

// Copies reports whether a provider that has templates could make one of the recipe.
func (r *Recipe) Copies() bool { return r.python }

func (r *Recipe) files() []brig.File {
	if !r.python {
		// The run's own files put the plain prelude back.
		return []brig.File{{Path: nodePreludePath, Text: nodePrelude + nodeHook}}
	}
	return slices.Concat([]brig.File{
		{Path: pythonFolder + "/sitecustomize.py", Text: pythonHook},
		{Path: pythonFolder + "/ending.py", Text: pythonEnding},
		{Path: pythonFolder + "/preload", Text: strings.Join(r.preload, " ")},
		{Path: pythonFolder + "/library", Text: names(Modules(r.library, ""))},
	}, Modules(r.library, pythonFolder), r.settings)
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

// command starts the interpreter in a cold run's environment.
func (r *Recipe) command() provider.Command {
	if !r.python {
		return provider.Command{Argv: r.argv, Env: r.Env}
	}
	const variable = "PYTHONPATH="
	hooked := variable + provider.WorkDir + "/" + pythonFolder
	env := slices.Clone(r.Env)
	if i := slices.IndexFunc(env, func(v string) bool { return strings.HasPrefix(v, variable) }); i < 0 {
		env = append(env, hooked)
	} else {
		env[i] = strings.TrimSuffix(hooked+":"+env[i][len(variable):], ":")
	}
	return provider.Command{Argv: r.argv, Env: env}
}

// pythonFields come before the arguments: the names of the variables that are new to the interpreter, those of the
// request's modules, and if there are any of either, the cold start. Each list ends with an empty field.
func pythonFields(cold Cold, variables, modules []string) []string {
	end := []string{""}
	if len(variables)+len(modules) == 0 {
		cold = Cold{}
	}
	return slices.Concat(variables, end, modules, end, cold.Argv, end, cold.Env, end)
}

// message is the length of the rest in eight digits, a letter for the kind of stdin, and each field and argument
// with a NUL after it.
func message(req *brig.Request, fields []string) string {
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
	for _, arg := range append(fields, req.Args...) {
		body.WriteString(arg + "\x00")
	}
	return fmt.Sprintf("%08d%s", body.Len(), &body)
}
