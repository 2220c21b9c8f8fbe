package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/brig-sandbox/brig"
)

const (
	maxPath = 600
	// maxRequests of one sandbox are served at a time, and the others wait.
	maxRequests = 32
)

// A request is one of a client's.
type request struct {
	*Mirror
	ctx      context.Context
	w        http.ResponseWriter
	r        *http.Request
	upstream *upstream
	// pkg holds what is known so far of the package that is asked for.
	pkg  brig.Package
	note func(brig.Package, string)
	// unremarkable is set where a refusal is part of a search that will succeed.
	unremarkable bool
}

// Handler serves one ecosystem to one sandbox. It calls note, perhaps concurrently, for each package file that it
// serves and each refusal, before it replies. For a refusal, why is a sentence for the model.
func (m *Mirror) Handler(ecosystem string, note func(p brig.Package, why string)) http.Handler {
	slots := make(chan struct{}, maxRequests)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(m.closed, cancel)()
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-r.Context().Done():
			return
		}
		q := &request{Mirror: m, ctx: ctx, w: w, r: r, upstream: m.upstreams[ecosystem], pkg: brig.Package{Ecosystem: ecosystem}, note: note}
		if err := q.serve(); err != nil && r.Context().Err() == nil {
			q.fail(err)
		}
	})
}

func (q *request) serve() error {
	if q.r.Method != http.MethodGet && q.r.Method != http.MethodHead {
		return refuse("method", "The package mirror is read-only: it takes no uploads, logins or audits.")
	}
	if path := q.r.URL.Path; len(path) <= maxPath {
		switch q.pkg.Ecosystem {
		case "pypi":
			return q.servePyPI(path)
		case "npm":
			return q.serveNPM(path)
		case "go":
			return q.serveGo(path)
		case "crates":
			return q.serveCrates(path)
		case "apt":
			return q.serveApt(path)
		}
	}
	return errPath
}

// admit comes before anything is asked about a package.
func (q *request) admit(name, version string) error {
	q.pkg.Name, q.pkg.Version = name, version
	if !q.only.allow(q.pkg.Ecosystem, name) {
		return refuse("package", "The %s package %s is not allowed: only these are: %s.", q.pkg.Ecosystem, name, q.only)
	}
	return nil
}

func (q *request) fail(err error) {
	status, why := http.StatusNotFound, "The index does not offer this package or version."
	if !errors.Is(err, errMissing) {
		r, worded := errors.AsType[*refusal](err)
		if !worded {
			r = &refusal{"upstream", "The package mirror could not read its upstream's index."}
		}
		status, why, q.pkg.Refused = r.status(), r.why, r.reason
		if !q.unremarkable {
			q.note(q.pkg, why)
		}
	}
	switch {
	case q.pkg.Ecosystem == "npm": // which shows no other kind of message
		q.w.Header().Set("Content-Type", "application/json")
		q.w.WriteHeader(status)
		_ = json.NewEncoder(q.w).Encode(map[string]string{"error": why})
	case q.pkg.Ecosystem == "go" && status == http.StatusForbidden:
		// Go asks for each prefix of an import path, and goes on to the next only after this status.
		http.Error(q.w, why, http.StatusNotFound)
	default:
		http.Error(q.w, why, status)
	}
}

// send replies with one part of a cached entry.
func (q *request) send(e *entry, part int, contentType string) error {
	q.w.Header().Set("Content-Type", contentType)
	q.w.Header().Set("Content-Length", strconv.FormatInt(e.Parts[part].Size, 10))
	if q.r.Method == http.MethodGet {
		_, _ = io.Copy(q.w, e.files[part]) // the client notices a short reply
	}
	return nil
}

func (q *request) sendIndex(x index) error {
	e, err := q.index(x)
	if err != nil {
		return err
	}
	defer e.close()
	return q.send(e, 0, "text/plain; charset=utf-8")
}

// sendFile replies with a file that belongs to an index, and is not a package.
func (q *request) sendFile(f listed) error {
	e, err := q.file(f)
	if err != nil {
		return err
	}
	defer e.close()
	return q.send(e, 0, "application/octet-stream")
}

func (q *request) sendPackage(f listed) error {
	q.pkg.Version = f.Version
	e, err := q.file(f)
	if err != nil {
		return err
	}
	defer e.close()
	if q.r.Method == http.MethodGet {
		q.pkg.SHA256 = e.Parts[0].SHA256
		q.note(q.pkg, "")
	}
	return q.send(e, 0, "application/octet-stream")
}

// address is the mirror's, as the client knows it. It goes back to that client alone.
func (q *request) address() string { return "http://" + q.r.Host }
