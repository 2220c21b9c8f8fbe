package warm

import (
	"bytes"
	_ "embed"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// aboutTheProcess are the words with which code asks the kernel how, when and by whom its process was started,
// or counts on its not leading a process group.
var aboutTheProcess = []string{"cmdline", "/environ", "ppid", "create_time", "setsid", "getsid", "setpg", "getpg", "-process.pid"}

var aboutPython = slices.Concat(aboutTheProcess, []string{
	"/exe\"", "/exe'", "/exe ", ".exe()", // a copy's executable is brig's
	"gc.get_", "gc.freeze", "__cached__", "atexit._", "settrace", "setprofile", "sys.monitoring", "addaudithook", // would see ending.py
})

func pythonCouldTell(req *brig.Request) bool {
	isCompiled := func(f brig.File) bool { return slices.Contains([]string{".pyc", ".so"}, path.Ext(f.Path)) }
	return slices.ContainsFunc(req.Files, isCompiled) || mentions(req, []string{".py"}, aboutPython...)
}

func nodeCouldTell(req *brig.Request) bool {
	has := func(words ...string) bool {
		return mentions(req, []string{".js", ".cjs", ".mjs", ".ts", ".cts", ".mts"}, words...)
	}
	return slices.ContainsFunc(req.Files, func(f brig.File) bool { return path.Base(f.Path) == "package.json" }) || // Node has looked already
		has(aboutTheProcess...) ||
		has("uptime", "performance", "perf_hooks", "moduleLoadList") || // its clocks count from its start
		has("process.stdin") && has("readFileSync", "readSync") // works only if the input is there first
}

// mentions reports whether the code, or a file with one of the endings, has one of the words. One that is too
// large to be in memory may have any.
func mentions(req *brig.Request, endings []string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		return strings.Contains(req.Code, word) || slices.ContainsFunc(req.Files, func(f brig.File) bool {
			return slices.Contains(endings, path.Ext(f.Path)) &&
				(f.Spooled != nil || strings.Contains(f.Text, word) || bytes.Contains(f.Bytes, []byte(word)))
		})
	})
}

// readAtStart begin the names of the variables that the loader, the C library or Python reads before the script.
// sitecustomize.py knows of those that the installation's own start reads.
var readAtStart = []string{
	"PYTHON", "_PYTHON", "__PYVENV", "MIMALLOC_", "HOME", "PATH",
	"LD_", "GLIBC_", "MALLOC_", "LANG", "LC_", "LOCPATH", "GCONV_PATH", "TZ", "OPENSSL_", "SETUPTOOLS_",
}

// changesStart reports whether a variable of the request's would make Python start differently, or could lead
// a preloaded module to one of the request's files.
func changesStart(req *brig.Request, preload []string) bool {
	for name, value := range req.Env {
		if slices.ContainsFunc(readAtStart, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return true
		}
		if len(preload) > 0 && slices.ContainsFunc(req.Files, func(f brig.File) bool {
			return value == "." || strings.Contains(value, provider.WorkDir) || strings.Contains(value, topOf(f))
		}) {
			return true
		}
	}
	return false
}

// searchesWorkDir reports whether Python looks among the request's files as it starts, as an image may tell it to.
func searchesWorkDir(env []string) bool {
	return slices.ContainsFunc(env, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return value != "" && slices.Contains([]string{"PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME", "LD_LIBRARY_PATH"}, name) &&
			slices.ContainsFunc(strings.Split(value, ":"), func(dir string) bool {
				return !path.IsAbs(dir) || strings.HasPrefix(path.Clean(dir), provider.WorkDir)
			})
	})
}

// topOf is the name, in the work directory, of a file or of the folder that it lies in.
func topOf(f brig.File) string {
	top, _, _ := strings.Cut(path.Clean(boxpath.Relative(f.Path)), "/")
	return top
}

// pythonModules lists the names under which the request's files can be imported.
func pythonModules(req *brig.Request) (names []string) {
	for _, f := range req.Files {
		if name := strings.TrimSuffix(topOf(f), ".py"); name != "" && path.Ext(f.Path) == ".py" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

//go:embed standard.txt
var standardList string

var standardModules = sync.OnceValue(func() []string { return strings.Fields(standardList) })

// isStandard reports whether a module would take the place of one of Python's own.
func isStandard(module string) bool {
	return module[0] == '_' || slices.Contains(standardModules(), module)
}
