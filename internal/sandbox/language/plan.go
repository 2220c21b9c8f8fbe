package language

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
)

// placeholders may appear, in braces, in a language's compile, run and env.
var placeholders = []string{"command", "bin", "file", "class", "memory_mib", "heap_mib", "young_mib", "stack_kib", "frames_kib"}

// sourcesWord, as a whole word of compile, stands for the request's other files in the language.
const sourcesWord = "{sources}"

// A Plan is how one piece of code is run.
type Plan struct {
	// Source is the code, as a file in /box. Where there is a Build, only the compiler is given it.
	Source brig.File
	Build  *Build
	Run    []string
	Env    map[string]string
}

// A Build is a compilation. It does not depend on the run's limits.
type Build struct {
	Argv []string
	// Builtin is set where Argv[0] is a role of brig's own executable.
	Builtin bool
	Env     map[string]string
	Mounts  []string
	Limits  brig.Limits
	// Artifacts are globs for the files that the run needs.
	Artifacts []string
	// Version changes when the compiler is replaced.
	Version string

	toolchain *Toolchain
	// gcc is the recipe's own command, where that is one for which a header can be precompiled.
	gcc     []string
	prepare func(context.Context, *Build) error
}

// Prepare does the part of a build that is shared by all code and needs none, and points the build at it.
func (b *Build) Prepare(ctx context.Context) error {
	if b.prepare == nil {
		return nil
	}
	return b.prepare(ctx, b)
}

// Plan fits the toolchain's recipe to a piece of code, its limits, and the clean names of the files beside it.
func (t *Toolchain) Plan(code string, limits brig.Limits, beside ...string) Plan {
	l := t.Language
	code = strings.TrimPrefix(code, "\uFEFF")
	if l.needsLF && strings.Contains(code, "\n") {
		code = strings.ReplaceAll(code, "\r\n", "\n")
	} else if l.needsLF {
		code = strings.ReplaceAll(code, "\r", "\n")
	}
	file, class := l.File, strings.TrimSuffix(path.Base(l.File), path.Ext(l.File))
	if l.name != nil {
		file, class = l.name(code)
	}
	compile, run := l.Compile, l.Run
	if t.judged {
		compile, run = withFlags(compile, l.judgedCompile), withFlags(run, l.judgedRun)
	}
	if t.Builtin {
		run = l.builtin
	}
	fill := t.filler(file, class, limits)
	plan := Plan{Source: brig.File{Path: file, Text: code}, Run: fill.list(run), Env: fill.vars(l.Env)}
	if len(l.Compile) == 0 {
		return plan
	}
	limits = l.compileLimits()
	fill = t.filler(file, class, limits)
	plan.Build = &Build{
		Argv: fill.list(compile, l.sourcesAmong(beside)...), Builtin: l.Compile[0] == RoleTypeScript, Env: fill.vars(l.Env),
		Mounts: t.Mounts, Limits: limits, Artifacts: l.Artifacts, Version: t.version, toolchain: t, gcc: t.gccWords(compile, fill),
	}
	maps.Copy(plan.Build.Env, fill.vars(l.compileEnv))
	if t.judged {
		plan.Build.Env[judgeVariable] = "1"
	}
	if l.Name == "go" && t.version != "" {
		plan.Build.prepare = func(ctx context.Context, b *Build) error { return t.warmGo(ctx, code, b) }
	}
	return plan
}

// sourcesAmong writes each name so that no compiler takes it for an option.
func (l *Language) sourcesAmong(names []string) (sources []string) {
	for _, name := range names {
		ext := strings.ToLower(path.Ext(name))
		if l.set.byExtension[ext] == l || ext != "" && ext == path.Ext(l.File) || slices.Contains(l.alsoCompiles, ext) {
			sources = append(sources, "./"+name)
		}
	}
	slices.Sort(sources)
	return sources
}

// RanOutOfMemory reports whether a failed program's stderr says that it reached the heap size in its plan.
func (l *Language) RanOutOfMemory(stderr string) bool {
	return slices.ContainsFunc(l.outOfMemory, func(text string) bool { return strings.Contains(stderr, text) })
}

func (l *Language) compileLimits() brig.Limits {
	cpu := cmp.Or(l.CompileCPU.Duration, time.Minute)
	return brig.Limits{
		CPU: cpu, Wall: cpu + 2*time.Minute, MemoryBytes: cmp.Or(int64(l.CompileMemory), 2<<30), Processes: 256,
		DiskBytes: 512 << 20, OutputBytes: 16 << 20, KeepBytes: 64 << 10, StackBytes: 64 << 20, OpenFiles: 1024,
	}
}

// A filler holds a value for each of the placeholders.
type filler []string

func (t *Toolchain) filler(file, class string, limits brig.Limits) filler {
	memory := int(limits.MemoryBytes >> 20)
	// What a runtime holds outside its heap: the JVM's code and classes, and tables that grow with the heap.
	heap := max(memory-40-memory/32, memory/2, 4)
	stack := int(min(max(limits.StackBytes>>10, 256), 1<<20)) // the range that the JVM accepts
	frames := stack - max(stack/8, 128)                       // leaves room for a runtime's own calls
	young := max(memory/16, 2)
	f := filler{t.Command, path.Dir(t.Command), file, class}
	for _, size := range []int{memory, heap, young, stack, frames} {
		f = append(f, strconv.Itoa(size))
	}
	return f
}

func (f filler) text(text string) string {
	return expand(text, func(name string) string { return f[slices.Index(placeholders, name)] })
}

func (f filler) list(words []string, sources ...string) []string {
	filled := make([]string, 0, len(words)+len(sources))
	for _, word := range words {
		if word == sourcesWord {
			filled = append(filled, sources...)
		} else {
			filled = append(filled, f.text(word))
		}
	}
	return filled
}

func (f filler) vars(env map[string]string) map[string]string {
	filled := make(map[string]string, len(env))
	for name, value := range env {
		filled[name] = f.text(value)
	}
	return filled
}

func checkPlaceholders(words []string) (err error) {
	for _, word := range words {
		expand(word, func(name string) string {
			if !slices.Contains(placeholders, name) {
				err = fmt.Errorf("unknown placeholder {%s}: use {%s}, or {sources} as a whole word of compile", name, strings.Join(placeholders, "}, {"))
			}
			return ""
		})
	}
	return err
}

// expand replaces each {lower_case_word}. It leaves other braces, and a shell's ${word}, as they are.
func expand(text string, value func(name string) string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "{")
		if out.WriteString(before); !found {
			return out.String()
		}
		rest := strings.TrimLeft(after, "abcdefghijklmnopqrstuvwxyz_")
		if name := after[:len(after)-len(rest)]; name != "" && strings.HasPrefix(rest, "}") && !strings.HasSuffix(before, "$") {
			out.WriteString(value(name))
			text = rest[1:]
		} else {
			out.WriteByte('{')
			text = after
		}
	}
}
