package mirror

import (
	"errors"
	"fmt"
	"net/http"
	"syscall"
)

// A refusal is the only kind of error whose words reach a sandbox, so it holds no address and no path of the host.
type refusal struct{ reason, why string }

func (r *refusal) Error() string { return r.why }

func refuse(reason, format string, args ...any) error {
	return &refusal{reason, fmt.Sprintf(format, args...)}
}

// status is never one that clients try again after.
func (r *refusal) status() int {
	switch r.reason {
	case "method":
		return http.StatusMethodNotAllowed
	case "path":
		return http.StatusNotFound
	case "package", "offline":
		return http.StatusForbidden
	}
	return http.StatusFailedDependency
}

var (
	// errMissing is the upstream's answer, and no refusal of the mirror's.
	errMissing = errors.New("the index has no such package or version")

	errDenied   = &refusal{"upstream", "The package mirror's upstream answered 403 Forbidden."}
	errPath     = &refusal{"path", "The package mirror serves only indexes and the files that they list."}
	errUnlisted = &refusal{"path", "The index does not list this file."}
	errFull     = &refusal{"cache_full", "The package mirror's cache has no room for this file: its operator can raise max_cache."}
)

// cacheError words a failure of the host's disk.
func cacheError(err error) error {
	if _, worded := errors.AsType[*refusal](err); worded || err == nil {
		return err
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	switch {
	case errno == syscall.ENOSPC || errno == syscall.EDQUOT:
		return refuse("cache_full", "The disk that holds the package mirror's cache is full.")
	case ok:
		return refuse("cache", "The package mirror cannot write its cache: %v.", errno)
	}
	return refuse("cache", "The package mirror cannot write its cache.")
}
