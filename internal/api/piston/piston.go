// Package piston serves Piston's API, at /api/v2.
package piston

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/api/timed"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// unstated is the version of a language whose operator has stated none.
const unstated = "0.0.0"

// Piston's names that are not brig's.
var aliases = map[string][]string{
	"javascript": {"node-javascript", "node-js"}, "typescript": {"node-ts", "tsc"}, "c": {"gcc"}, "cpp": {"g++"},
	"csharp": {"mono", "mono-csharp"}, "pascal": {"freepascal"}, "r": {"rscript"}, "sql": {"sqlite3", "sqlite"},
}

type api struct {
	runner    *timed.Runner
	languages *language.Set
	versions  map[string]string
}

type runtime struct {
	Language string   `json:"language"`
	Version  string   `json:"version"`
	Aliases  []string `json:"aliases"`
}

// Routes returns the routes of a daemon or a gateway.
func Routes(runner *timed.Runner, languages *language.Set, f *config.File) ([]server.Route, error) {
	a := &api{runner, languages, map[string]string{}}
	for name, version := range f.Piston.Versions {
		l, err := a.lookUp(name)
		if err != nil {
			return nil, f.Mistake("piston.versions: unknown language %q", name)
		}
		if !isVersion(version) {
			return nil, f.Mistake(`piston.versions: write %s's version as three numbers, like "3.10.0"`, name)
		}
		a.versions[l.Name] = version
	}
	dialect := &server.Dialect{Token: token, Problem: problem}
	return []server.Route{{
		Method: "GET", Path: "/api/v2/runtimes", Also: []string{"/api/v2/runtimes/{$}"}, ID: "pistonRuntimes", Summary: "List the languages as Piston does.",
		Out: []runtime{}, Dialect: dialect, Handler: a.runtimes,
	}, {
		Method: "POST", Path: "/api/v2/execute", Also: []string{"/api/v2/execute/{$}"}, ID: "pistonExecute", Summary: "Run code as Piston does.",
		In: request{}, Out: reply{}, Dialect: dialect, Handler: a.execute,
	}}, nil
}

// token takes the header with or without a scheme, since Piston's clients send a bare key.
func token(r *http.Request) (string, error) {
	if words := strings.Fields(r.Header.Get("Authorization")); len(words) > 0 {
		return words[len(words)-1], nil
	}
	return "", fault.Refuse(brig.ErrUnauthenticated, "there is no token: give the client one as its API key, or send it in Authorization")
}

func problem(e *brig.Error) (int, any) {
	status, message := e.HTTPStatus(), e.Detail
	if e.Is(brig.ErrUnsupported) {
		status = http.StatusBadRequest
	}
	if e.Hint != "" {
		message += " (" + e.Hint + ")"
	}
	return status, map[string]string{"message": message}
}

func (a *api) lookUp(name string) (*language.Language, error) {
	for ours, theirs := range aliases {
		if slices.Contains(theirs, strings.ToLower(name)) {
			name = ours
		}
	}
	return a.languages.Lookup(name)
}

func (a *api) describe(l *language.Language) runtime {
	r := runtime{l.Name, cmp.Or(a.versions[l.Name], unstated), slices.Concat([]string{l.Name}, l.Aliases, aliases[l.Name])}
	if name, differs := map[string]string{"cpp": "c++", "r": "rscript", "sql": "sqlite3"}[l.Name]; differs {
		r.Language = name
	}
	slices.Sort(r.Aliases)
	r.Aliases = slices.DeleteFunc(slices.Compact(r.Aliases), func(alias string) bool { return alias == r.Language })
	return r
}

func (a *api) runtimes(c *server.Call) (any, error) {
	info, err := a.runner.Offer(c.Context())
	if err != nil {
		return nil, err
	}
	list := []runtime{}
	for _, name := range info.Languages {
		if l, err := a.languages.Lookup(name); err == nil {
			list = append(list, a.describe(l))
		}
	}
	return list, nil
}

func (a *api) execute(c *server.Call) (any, error) {
	body, err := c.ReadAll()
	if err != nil {
		return nil, err
	}
	in, err := parse(body)
	if err != nil {
		return nil, err
	}
	info, err := a.runner.Offer(c.Context())
	if err != nil {
		return nil, err
	}
	l, err := a.lookUp(in.Language)
	if err != nil || !slices.Contains(info.Languages, l.Name) {
		return nil, invalid("%.40s-%.40s runtime is unknown: /api/v2/runtimes lists the languages", in.Language, in.Version)
	}
	r := a.describe(l)
	if !selects(in.Version, r.Version) {
		return nil, fault.Hint(invalid(`%s-%.40s runtime is unknown: there is one version of each language, so ask for "*"`, r.Language, in.Version),
			"the operator can state its version under [piston.versions]")
	}
	job, err := in.job(l, info.Ceilings)
	if err != nil {
		return nil, err
	}
	out, err := a.runner.Answer(c, job)
	if err != nil {
		return nil, err
	}
	return replyTo(out, r, len(l.Compile) > 0), nil
}
