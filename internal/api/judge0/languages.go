package judge0

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// multiFile is the id of a program that brings its own scripts to compile and run it.
const multiFile = 89

// optionLanguages have compilers that take options after the source.
var optionLanguages = []string{"c", "cpp", "java", "rust"}

// builtinIDs gives each of Judge0's versions of a language to the one toolchain that is installed.
// The ids below 43 are those of its second service.
func builtinIDs() map[int]string {
	ids := map[int]string{}
	for name, theirs := range map[string][]int{
		"bash": {46, multiFile}, "c": {48, 49, 50, 103}, "cpp": {52, 53, 54, 105}, "csharp": {51}, "go": {60, 95, 106, 107}, "haskell": {61},
		"java": {62, 91}, "javascript": {63, 93, 97, 102}, "kotlin": {78, 111}, "lua": {64}, "ocaml": {65}, "pascal": {67}, "perl": {85},
		"php": {68, 98}, "pypy": {28}, "python": {10, 33, 71, 92, 100, 109, 113}, "r": {80, 99}, "ruby": {72}, "rust": {73, 108},
		"sql": {82}, "typescript": {74, 94, 101},
	} {
		for _, id := range theirs {
			ids[id] = name
		}
	}
	return ids
}

func title(name string) string {
	spelled := map[string]string{
		"cpp": "C++", "csharp": "C#", "javascript": "JavaScript", "ocaml": "OCaml", "php": "PHP", "pypy": "PyPy", "sql": "SQL", "typescript": "TypeScript",
	}
	return cmp.Or(spelled[name], strings.ToUpper(name[:min(1, len(name))])+name[min(1, len(name)):])
}

// named describes a language. It states no version, since that depends on the worker.
func named(id int, language string) map[string]any {
	if id == multiFile {
		return map[string]any{"id": id, "name": "Multi-file program"}
	}
	return map[string]any{"id": id, "name": title(language)}
}

func (a *API) listLanguages(c *server.Call) (any, error) {
	info, err := a.runner.Offer(c.Context())
	if err != nil {
		return nil, err
	}
	list := []map[string]any{}
	for _, id := range slices.SortedFunc(maps.Keys(a.ids), func(x, y int) int { return cmp.Or(cmp.Compare(a.ids[x], a.ids[y]), x-y) }) {
		if slices.Contains(info.Languages, a.ids[id]) {
			entry := named(id, a.ids[id])
			if list = append(list, entry); c.Request.PathValue("id") == "all" {
				entry["is_archived"] = false
			}
		}
	}
	return list, nil
}

func (a *API) describeLanguage(c *server.Call) (any, error) {
	key := c.Request.PathValue("id")
	if key == "all" {
		return a.listLanguages(c)
	}
	info, err := a.runner.Offer(c.Context())
	if err != nil {
		return nil, err
	}
	id, _ := strconv.Atoi(key)
	l, err := a.languages.Lookup(a.ids[id])
	if err != nil || !slices.Contains(info.Languages, l.Name) {
		return nil, fault.Refuse(brig.ErrNotFound, "no language has the id %.20q: %s/languages lists them", key, base)
	}
	entry := named(id, l.Name)
	entry["is_archived"], entry["source_file"], entry["compile_cmd"], entry["run_cmd"] = false, nil, nil, nil
	if id != multiFile {
		entry["source_file"], entry["compile_cmd"], entry["run_cmd"] = l.File, orNull(strings.Join(l.Compile, " ")), strings.Join(l.Run, " ")
	}
	return entry, nil
}
