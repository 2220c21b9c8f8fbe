// Package judge0 serves Judge0's API, at /judge0.
//
// A submission is written to a folder before it is acknowledged. Every daemon or gateway that shares the folder
// can answer for it, and will run it if no other has.
package judge0

import (
	"cmp"
	"context"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/api/timed"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/egress/network"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

const (
	base = "/judge0"
	// extraBase stands in for Judge0's second service, to which its SDK sends Python unless it is told otherwise.
	extraBase = base + "/extra"

	maxBatch    = 100
	gatewayJobs = 32
)

// An API accepts submissions, and runs them from Start until Close.
type API struct {
	runner    *timed.Runner
	languages *language.Set
	ids       map[int]string
	settings  config.Judge0
	callbacks *network.Sender // nil unless the operator lists a host
	store     *store
	queue     queue
}

// New reads the [judge0] table. It touches no file.
func New(runner *timed.Runner, languages *language.Set, f *config.File, h home.Home) (*API, error) {
	a := &API{runner: runner, languages: languages, ids: builtinIDs(), settings: f.Judge0}
	s, jobs := &a.settings, runtime.GOMAXPROCS(0)
	if runner.Fleet != nil {
		jobs = gatewayJobs
	}
	s.Jobs, s.Queue = cmp.Or(s.Jobs, uint16(jobs)), cmp.Or(s.Queue, 2000)
	s.Stored, s.Keep.Duration = cmp.Or(s.Stored, 2<<30), cmp.Or(s.Keep.Duration, 24*time.Hour)
	if s.Stored < 0 || s.Keep.Duration < time.Second {
		return nil, f.Mistake(`judge0.max_stored and judge0.keep are out of range: write them like "2GiB" and "24h"`)
	}
	for key, name := range s.Languages {
		id, err := strconv.Atoi(key)
		l, unknown := languages.Lookup(name)
		if err != nil || id <= 0 || id == multiFile || unknown != nil {
			return nil, f.Mistake(`judge0.languages: %s = %q is not an id and a language, like 57 = "elixir"`, key, name)
		}
		a.ids[id] = l.Name
	}
	dir, err := h.State("submissions")
	if err != nil {
		return nil, err
	}
	a.store = newStore(dir, int64(s.Stored), s.Keep.Duration)
	if len(s.Callbacks)+len(s.Addresses) > 0 {
		if a.callbacks, err = network.NewSender(f, s.Callbacks, s.Addresses); err != nil {
			return nil, f.Mistake("judge0.callbacks: %v", err)
		}
	}
	a.queue.lanes, a.queue.known = map[string]*lane{}, map[ref]chan struct{}{}
	a.queue.life, a.queue.end = context.WithCancel(context.Background())
	return a, nil
}

// Routes returns the routes of a daemon or a gateway.
func (a *API) Routes() []server.Route {
	type object = map[string]any
	shown := map[string]string{"base64_encoded": "true if source, input and output are in base64.", "fields": "The fields to return, with commas between; * is all."}
	with := func(name, description string) map[string]string {
		return map[string]string{name: description, "base64_encoded": shown["base64_encoded"], "fields": shown["fields"]}
	}
	empty := func(*server.Call) (any, error) { return object{}, nil }
	routes := []server.Route{
		{Method: "POST", Path: "/submissions", ID: "Create", Summary: "Accept a submission, with status 201.", In: input{}, Out: object{},
			Query: with("wait", "true to answer when it has run."), Handler: a.create},
		{Method: "POST", Path: "/submissions/batch", ID: "CreateBatch", Summary: "Accept several submissions, with status 201.", In: batch[input]{}, Out: []object{},
			Query: shown, Handler: a.createBatch},
		{Method: "GET", Path: "/submissions/{token}", ID: "Get", Summary: "Return a submission.", Out: object{}, Query: shown, Handler: a.get},
		{Method: "GET", Path: "/submissions/batch", ID: "GetBatch", Summary: "Return several submissions.", Out: object{},
			Query: with("tokens", "The submissions' tokens, with commas between."), Handler: a.getBatch},
		{Method: "GET", Path: "/submissions", ID: "List", Summary: "List the caller's submissions, the newest first.", Out: object{},
			Query: with("page", "From 1. per_page is its size."), Handler: a.list},
		{Method: "DELETE", Path: "/submissions/{token}", ID: "Delete", Summary: "Delete a submission that has run.", Out: object{}, Query: shown, Handler: a.remove},
		{Method: "GET", Path: "/languages", ID: "Languages", Summary: "List the languages.", Out: []object{}, Handler: a.listLanguages},
		{Method: "GET", Path: "/languages/{id}", ID: "Language", Summary: "Describe a language, or with the id \"all\" list them.", Out: object{}, Handler: a.describeLanguage},
		{Method: "GET", Path: "/statuses", ID: "Statuses", Summary: "List the statuses.", Out: []object{}, Handler: listStatuses},
		{Method: "GET", Path: "/about", ID: "About", Summary: "Name the version of the API.", Out: object{}, Handler: about},
		{Method: "GET", Path: "/config_info", ID: "Config", Summary: "Report the defaults and limits.", Out: object{}, Handler: a.configInfo},
		{Method: "POST", Path: "/authenticate", ID: "Authenticate", Summary: "Check the token.", Out: object{}, Handler: empty},
		{Method: "POST", Path: "/authorize", ID: "Authorize", Summary: "Check the token.", Out: object{}, Handler: empty},
	}
	dialect := &server.Dialect{Token: token, Problem: problem}
	for i := range routes {
		r := &routes[i]
		if r.Also = []string{extraBase + r.Path}; !strings.HasSuffix(r.Path, "}") {
			r.Also = append(r.Also, base+r.Path+"/{$}", extraBase+r.Path+"/{$}")
		}
		r.Path, r.ID, r.Summary, r.Dialect = base+r.Path, "judge0"+r.ID, "Judge0's API. "+r.Summary, dialect
	}
	return routes
}

func token(r *http.Request) (string, error) {
	const name = "X-Auth-Token"
	if token := cmp.Or(r.Header.Get(name), r.URL.Query().Get(name)); token != "" {
		return token, nil
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token), nil
	}
	return "", fault.Refuse(brig.ErrUnauthenticated, `there is no token: make one with "brig token add NAME", and send it in %s`, name)
}

func problem(e *brig.Error) (int, any) {
	status := e.HTTPStatus()
	if e.Is(brig.ErrAtCapacity) {
		status = http.StatusServiceUnavailable
	}
	return status, map[string]string{"error": explain(e)}
}

func explain(err error) string {
	e := fault.From(err)
	if e.Hint != "" {
		return e.Detail + " (" + e.Hint + ")"
	}
	return e.Detail
}

func invalid(format string, args ...any) error {
	return fault.Refuse(brig.ErrInvalidRequest, format, args...)
}

// about gives the version by which the SDK chooses its table of languages.
func about(c *server.Call) (any, error) {
	version := "1.13.1"
	if strings.HasPrefix(c.Request.URL.Path, extraBase+"/") {
		version = "1.14.0-extra"
	}
	const site = "https://github.com/brig-sandbox/brig"
	return map[string]string{"version": version, "homepage": site, "source_code": site, "maintainer": "This is brig, which serves Judge0's API."}, nil
}

func (a *API) configInfo(c *server.Call) (any, error) {
	info, err := a.runner.Offer(c.Context())
	if err != nil {
		return nil, err
	}
	var takeOptions []string
	for _, name := range slices.Sorted(slices.Values(optionLanguages)) {
		takeOptions = append(takeOptions, title(name))
	}
	all := map[string]any{
		"maintenance_mode": false, "use_docs_as_homepage": false, "submission_cache_duration": 0,
		"enable_wait_result": true, "enable_submission_delete": true, "enable_command_line_arguments": true, "redirect_stderr_to_stdout": false,
		"enable_compiler_options": true, "allowed_languages_for_compile_options": takeOptions,
		"enable_additional_files": true, "max_extract_size": maxExtracted >> 10,
		"enable_batched_submissions": true, "max_submission_batch_size": maxBatch, "max_queue_size": a.settings.Queue,
		"enable_callbacks": a.callbacks != nil, "callbacks_max_tries": callbackTries, "callbacks_timeout": callbackTimeout.Seconds(),
		"enable_network": false, "allow_enable_network": a.settings.Network != "",
		perProcessTime: false, "allow_" + perProcessTime: false, perProcessMemory: false, "allow_" + perProcessMemory: false,
	}
	for _, l := range new(input).limits(new(submission), info.Ceilings) {
		all[l.name], all["max_"+l.name] = l.usual, l.most
	}
	return all, nil
}
