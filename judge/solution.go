package judge

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// included is what a problem adds to a solution. It shares the solution's sandbox, and so decides no verdict.
type included struct {
	files []brig.File
	// driver is the one of them that starts the program, if any does.
	driver string
}

// asSolution joins a submission's program and what the problem includes into a request, without limits.
func (j *judgement) asSolution(s Submission, lang *language.Language) (req brig.Request, inc included, err error) {
	req = s.request()
	// Python is otherwise unbuffered, which costs a system call for each print.
	req.Env = map[string]string{"PYTHONUNBUFFERED": "", "ONLINE_JUDGE": "1"}
	if inc, err = j.includedFor(lang); err != nil {
		return req, inc, err
	}
	driven := inc.driver != "" || isC(lang.Name) && len(sourcesIn(lang, inc.files)) > 0
	stems := j.problem.Task.Stems
	if len(s.Sources) == 0 && !driven && len(stems) < 2 {
		req.Files = inc.files
		req.Live.Peer.Linked = linkable(lang.Name, inc.files)
		if named(inc.files, lang.File) < 0 {
			return req, inc, nil
		}
	}
	files := s.ownFiles(lang)
	own := sourcesIn(lang, files)
	if len(files) == 1 {
		f, ext := &files[0], path.Ext(lang.File)
		switch {
		case driven && len(stems) == 1:
			f.Path = stems[0] + ext
		case len(own) == 0 || f.Path == inc.driver || len(s.Sources) == 0 && named(inc.files, f.Path) >= 0:
			f.Path = unnamed(lang, f.Bytes)
		}
		own, s.Main = []string{f.Path}, f.Path
	}
	for _, want := range stems {
		if len(stems) > 1 && !slices.ContainsFunc(own, func(name string) bool { return stem(name) == want }) {
			return req, inc, refuse("the problem takes the files %s, and %s is missing", strings.Join(stems, path.Ext(lang.File)+", ")+path.Ext(lang.File), want+path.Ext(lang.File))
		}
	}
	main := cmp.Or(inc.driver, s.Main, entryAmong(lang.Name, own, files))
	if main == "" {
		return req, inc, refuse(`cannot tell which %s file starts the program: name it as "main", or call it %s`, lang.Name, lang.File)
	}
	files = slices.DeleteFunc(files, func(f brig.File) bool { return named(inc.files, f.Path) >= 0 })
	return assemble(req, lang.Name, append(files, inc.files...), main), inc, nil
}

// ownFiles are the program's, with the sources as a compiler on Linux takes them.
func (s Submission) ownFiles(lang *language.Language) []brig.File {
	if len(s.Sources) == 0 {
		return []brig.File{{Path: path.Base(s.Main), Bytes: problem.Cleaned([]byte(s.Code))}}
	}
	files := make([]brig.File, len(s.Sources))
	for i, f := range s.Sources {
		if files[i] = (brig.File{Path: f.Path, Bytes: f.Content()}); isSource(lang, f.Path) || len(files) == 1 {
			files[i].Bytes = problem.Cleaned(f.Content())
		}
	}
	return files
}

var publicClass = lazy.Regexp(`(?m)^\s*public\s+(?:\w+\s+)*?(?:class|interface|enum|record)\s+(\w+)`)

// unnamed names a solution that has no name that will serve.
func unnamed(lang *language.Language, code []byte) string {
	if class := publicClass().FindSubmatch(code); class != nil && lang.Name == "java" {
		return string(class[1]) + ".java"
	}
	return "solution" + path.Ext(lang.File)
}

func (j *judgement) includedFor(lang *language.Language) (inc included, err error) {
	names := []string{lang.Name, "default"}
	if lang.Name == "pypy" {
		names = []string{lang.Name, "python", "default"}
	}
	for _, name := range names {
		files, ok := j.problem.Include[name]
		if !ok {
			continue
		}
		if inc.files, err = j.problem.ReadFiles(files); !isC(lang.Name) {
			inc.driver = cmp.Or(j.problem.Task.Drivers[name], usualEntry(sourcesIn(lang, inc.files)))
		}
		return inc, err
	}
	// A task whose solution is only functions has no use for a language that it has no grader for.
	linked := func(f problem.File) bool { return isC(problem.LanguageOf(f.Path)) }
	if task, all := j.problem.Task, j.problem.Include; len(task.Stems) > 0 && (len(task.Drivers) > 0 || slices.ContainsFunc(slices.Concat(all["c"], all["cpp"]), linked)) {
		return inc, refuse("the problem has no grader for %s", lang.Name)
	}
	return inc, nil
}

func isC(language string) bool { return language == "c" || language == "cpp" }

func isSource(lang *language.Language, name string) bool {
	ext := strings.ToLower(path.Ext(name))
	return ext == strings.ToLower(path.Ext(lang.File)) || slices.Contains(lang.Extensions, ext) || problem.LanguageOf(name) == lang.Name
}

func sourcesIn(lang *language.Language, files []brig.File) (names []string) {
	for _, f := range files {
		if isSource(lang, f.Path) || lang.Name == "cpp" && path.Ext(f.Path) == ".c" {
			names = append(names, f.Path)
		}
	}
	return names
}

// usualEntry goes by the names that the package format gives a main file.
func usualEntry(sources []string) string {
	for _, want := range []string{"__main__", "main", "Main"} {
		if i := slices.IndexFunc(sources, func(name string) bool { return stem(name) == want }); i >= 0 {
			return sources[i]
		}
	}
	return ""
}

// entrySigns are what the file that starts a program holds, in the languages where that shows.
var entrySigns = map[string]string{"java": "void main", "kotlin": "fun main", "csharp": " Main(", "go": "func main(", "rust": "fn main("}

// entryAmong returns "" if it cannot tell.
func entryAmong(language string, sources []string, files []brig.File) string {
	if usual := usualEntry(sources); usual != "" {
		return usual
	}
	if sign := entrySigns[language]; sign != "" && len(sources) > 1 {
		sources = slices.DeleteFunc(slices.Clone(sources), func(name string) bool { return !bytes.Contains(files[named(files, name)].Bytes, []byte(sign)) })
	}
	if len(sources) == 1 || len(sources) > 1 && isC(language) {
		return sources[0]
	}
	return ""
}

var includeLine = lazy.Regexp(`(?m)^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"`)

// linkable lists the sources that a compiler must be told of. Other compilers find theirs by name, or take all.
func linkable(language string, files []brig.File) (names []string) {
	pasted := map[string]bool{}
	for _, f := range files {
		of := problem.LanguageOf(f.Path)
		if of == language && (of == "go" || of == "java") || isC(language) && (of == "c" || of == language) {
			names = append(names, f.Path)
		}
		if isC(language) {
			for _, match := range includeLine().FindAllSubmatch(f.Bytes, -1) {
				pasted[path.Join(path.Dir(f.Path), string(match[1]))] = true
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return pasted[name] })
}

// assemble makes one of a program's files the request's code.
func assemble(req brig.Request, language string, files []brig.File, main string) brig.Request {
	linked := linkable(language, files)
	if isC(language) && len(linked) > 0 && !slices.Contains(linked, main) && isC(problem.LanguageOf(main)) {
		main = linked[0] // which includes it
	}
	i := named(files, main)
	req.Code, req.Files = string(files[i].Bytes), slices.Delete(slices.Clone(files), i, i+1)
	req.Live.Peer.Linked = slices.DeleteFunc(linked, func(name string) bool { return name == main })
	if isC(language) { // left by a build on the author's machine
		req.Files = slices.DeleteFunc(req.Files, func(f brig.File) bool { return f.Path == "main" })
	}
	// The language's own name for the code may be another file's.
	taken := slices.ContainsFunc(req.Files, func(f brig.File) bool { return strings.EqualFold(stem(f.Path), "main") })
	// A C compiler goes by the ending, and its messages should have the real name.
	known := isC(language) && isC(problem.LanguageOf(main)) && path.Ext(main) == strings.ToLower(path.Ext(main))
	// A shell script finds the files beside it by the folder in its own path.
	if taken || known || language == "bash" && len(req.Files) > 0 || language != "java" && strings.Contains(main, "/") {
		req.Live.Peer.Source = main
	}
	return req
}
