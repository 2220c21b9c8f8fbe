// Package fault builds brig's errors.
package fault

import (
	"errors"
	"fmt"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/spool"
)

// Refuse returns an error of the given kind that claims that nothing ran. Use it only before the
// request's code can have started. The format may wrap a cause with %w.
func Refuse(kind *brig.Error, format string, args ...any) *brig.Error {
	e := New(kind, format, args...)
	e.NothingRan = true
	return e
}

// New returns an error of the given kind that makes no claim about what ran.
func New(kind *brig.Error, format string, args ...any) *brig.Error {
	err := fmt.Errorf(format, args...)
	return &brig.Error{Code: kind.Code, Detail: err.Error(), Cause: errors.Unwrap(err)}
}

// Hint adds a way forward to e, and returns it.
func Hint(e *brig.Error, format string, args ...any) *brig.Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// From returns a copy of the *brig.Error in err, or else describes err as internal.
func From(err error) *brig.Error {
	if e, ok := errors.AsType[*brig.Error](err); ok {
		return new(*e)
	}
	switch {
	case errors.Is(err, spool.ErrFull):
		return New(brig.ErrAtCapacity, "%w", err)
	case errors.Is(err, spool.ErrTooLarge):
		return Hint(New(brig.ErrTooLarge, "%w", err), "move large data as files, and keep BRIG_HOME on a disk that has room")
	}
	return New(brig.ErrInternal, "%w", err)
}

// Before marks err as having happened before any of the request's code started.
func Before(err error) *brig.Error {
	e := From(err)
	e.NothingRan = true
	return e
}

// After withdraws any claim in err that nothing ran.
func After(err error) *brig.Error {
	e := From(err)
	e.NothingRan = false
	return e
}
