package problem

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
)

// The conventions by which a checker or an interactor is called and gives its verdict.
const (
	Kattis  = "kattis"
	Testlib = "testlib"
	// A CMS checker takes the input, the answer and the output, and prints the share of the points that is earned. As
	// an interactor it is CMS's manager: it has the input on stdin, and takes two FIFOs for each of Task.Processes.
	CMS = "cms"
)

// A Program is a checker, an interactor, a grader or one of the jury's solutions.
type Program struct {
	Name       string `json:"name"`
	Convention string `json:"convention,omitempty"`
	// Language is empty where the files hold a script or a binary named run, or a script named build that makes it.
	Language string `json:"language,omitempty"`
	// Sources are the files that make up the code: all of a C or C++ program's, or else the entry point.
	Sources []string `json:"sources,omitempty"`
	Files   []File   `json:"files"`
}

// languages goes by the endings in the package format's table of languages. A stored problem must mean
// the same on every machine, so the operator's own languages have no say.
var languages = map[string]string{
	".c": "c", ".cc": "cpp", ".cpp": "cpp", ".cxx": "cpp", ".c++": "cpp", ".py": "python", ".py3": "python",
	".java": "java", ".js": "javascript", ".ts": "typescript", ".go": "go", ".rs": "rust", ".sh": "bash",
}

// furtherLanguages count only in a program that has no file in one of languages, and derive no time limit:
// otherwise a package's digest would have changed with their coming.
var furtherLanguages = map[string]string{
	".kt": "kotlin", ".cs": "csharp", ".pas": "pascal", ".pp": "pascal", ".dpr": "pascal", ".rb": "ruby", ".php": "php", ".hs": "haskell",
	".ml": "ocaml", ".lua": "lua", ".pl": "perl", ".r": "r", ".sql": "sql", ".bash": "bash",
}

func languageOf(name string) string {
	if path.Ext(name) == ".C" {
		return "cpp"
	}
	return cmp.Or(languages[extension(name)], furtherLanguages[extension(name)])
}

// LanguageOf goes by a file's ending, and returns "" for one that it does not know.
func LanguageOf(name string) string { return languageOf(name) }

func isFurther(name string) bool { return furtherLanguages[extension(name)] != "" }

func isC(language string) bool { return language == "c" || language == "cpp" }

func isHeader(name string) bool {
	return slices.Contains([]string{".h", ".hh", ".hpp"}, extension(name))
}

// programText cleans source code and settings.
func (l *loader) programText(data []byte) (_ []byte, err error) {
	if data, err = unixText(data); err != nil || bytes.IndexByte(data, 0) >= 0 {
		return data, err
	}
	return l.constants(data)
}

// program adds the files of one program.
func (l *loader) program(name string, t tree, convention string) (p *Program, err error) {
	if p, err = recognise(name, t); err != nil {
		return nil, err
	}
	p.Convention = convention
	return p, l.addProgram(p, t)
}

func (l *loader) addProgram(p *Program, t tree) (err error) {
	p.Files, err = l.addAll(t, l.programText)
	for i, f := range p.Files {
		// Windows keeps no modes, and a mode that does not matter should not change the digest.
		p.Files[i].Executable = p.Language == "" && (f.Executable || f.Path == "build" || f.Path == "run")
	}
	return err
}

// recogniseAs is recognise for a submission, whose language and entry point may be stated. It returns nil
// for one that brig cannot run.
func recogniseAs(name string, t tree, code, entry string) *Program {
	language := languageNamed(code)
	if _, ok := t[entry]; !ok && entry != "" { // a class's name
		entry += ".java"
	}
	if names := t.names(); len(names) == 1 && code != "" {
		if !slices.Contains(slices.Collect(maps.Values(languages)), language) {
			return nil
		}
		return &Program{Name: name, Language: language, Sources: names}
	}
	if e, ok := t[entry]; ok && !isC(languageOf(entry)) {
		t = tree{entry: e}
	}
	p, err := recognise(name, t)
	if err != nil || p.Language == "" || isFurther(p.Sources[0]) || code != "" && language != p.Language && (!isC(language) || !isC(p.Language)) {
		return nil
	}
	p.Language = cmp.Or(language, p.Language)
	return p
}

// recognise works out how a program's files are run.
func recognise(name string, t tree) (*Program, error) {
	p := &Program{Name: name}
	if t["build"].open != nil || t["run"].open != nil {
		return p, nil
	}
	names := t.names()
	usual := slices.ContainsFunc(names, func(file string) bool { return languages[extension(file)] != "" })
	for _, file := range names {
		switch language := languageOf(file); {
		case language == "" || usual && isFurther(file):
			continue
		case p.Language == "" || p.Language == language:
			p.Language = language
		case isC(p.Language) && isC(language):
			p.Language = "cpp"
		default:
			return nil, fmt.Errorf("%s mixes %s and %s: add a script named build or run", name, p.Language, language)
		}
		p.Sources = append(p.Sources, file)
	}
	if len(p.Sources) == 0 {
		return nil, fmt.Errorf("%s is not in a language that brig knows by its ending: make it a folder with a script named run", name)
	}
	if len(p.Sources) > 1 && !isC(p.Language) {
		i := slices.IndexFunc(p.Sources, func(file string) bool { return slices.Contains([]string{"__main__", "main", "Main"}, stem(file)) })
		if i < 0 {
			return nil, fmt.Errorf("%s has several source files: name the entry point main, or add a script named run", name)
		}
		p.Sources = p.Sources[i : i+1]
	}
	return p, nil
}
