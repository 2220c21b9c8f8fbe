package brig

import (
	"encoding/json"
	"errors"
	"time"
)

// An Error means that brig did not do its job. Match its kind with errors.Is and the Err values.
// Its JSON is an RFC 9457 problem.
type Error struct {
	Code   string
	Detail string
	// Hint is a way forward, where Detail does not give one.
	Hint string
	// NothingRan is set only where it is certain that none of the request's code was started.
	NothingRan bool
	// RetryAfter is how long to wait after ErrAtCapacity.
	RetryAfter time.Duration
	// Cause is the underlying error, if any. It does not travel in JSON.
	Cause error
}

// The kinds of Error.
var (
	ErrInvalidRequest        = &Error{Code: "invalid_request"}
	ErrUnauthenticated       = &Error{Code: "unauthenticated"}
	ErrForbidden             = &Error{Code: "forbidden"}
	ErrNotFound              = &Error{Code: "not_found"}
	ErrInsufficientIsolation = &Error{Code: "insufficient_isolation"}
	ErrTooLarge              = &Error{Code: "too_large"}
	ErrUnsupported           = &Error{Code: "unsupported"}
	ErrAtCapacity            = &Error{Code: "at_capacity"}
	ErrOverQuota             = &Error{Code: "over_quota"}
	ErrInternal              = &Error{Code: "internal"}
	ErrDisabled              = &Error{Code: "disabled"}
	ErrPortClosed            = &Error{Code: "port_closed"}
)

var httpStatus = map[string]int{
	"invalid_request": 400, "unauthenticated": 401, "forbidden": 403, "not_found": 404,
	"insufficient_isolation": 412, "too_large": 413, "unsupported": 422, "at_capacity": 429, "disabled": 503,
	"port_closed": 502, "over_quota": 403,
}

// NothingRan reports whether err proves that no code was started, so that a retry cannot run it twice.
func NothingRan(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.NothingRan
}

func (e *Error) Error() string {
	switch {
	case e.Detail == "":
		return e.Code
	case e.NothingRan:
		return "nothing ran: " + e.Detail
	}
	return e.Detail
}

// Is matches any Error of the same Code.
func (e *Error) Is(target error) bool {
	t, ok := target.(*Error)
	return ok && t.Code == e.Code
}

// Unwrap returns the Cause.
func (e *Error) Unwrap() error { return e.Cause }

// HTTPStatus returns the status that the daemon answers this error with.
func (e *Error) HTTPStatus() int {
	if status, ok := httpStatus[e.Code]; ok {
		return status
	}
	return 500
}

type problem struct {
	Status     int     `json:"status"`
	Code       string  `json:"code"`
	Detail     string  `json:"detail"`
	Hint       string  `json:"hint,omitempty"`
	Ran        *bool   `json:"ran,omitempty"`
	RetryAfter float64 `json:"retry_after_ms,omitempty"`
}

// MarshalJSON writes a problem, with "ran": false only if NothingRan is set.
func (e *Error) MarshalJSON() ([]byte, error) {
	p := problem{Status: e.HTTPStatus(), Code: e.Code, Detail: e.Detail, Hint: e.Hint, RetryAfter: millis(e.RetryAfter)}
	if e.NothingRan {
		p.Ran = new(false)
	}
	return json.Marshal(p)
}

// UnmarshalJSON reads a problem.
func (e *Error) UnmarshalJSON(data []byte) error {
	var p problem
	err := json.Unmarshal(data, &p)
	*e = Error{Code: p.Code, Detail: p.Detail, Hint: p.Hint, NothingRan: p.Ran != nil && !*p.Ran, RetryAfter: duration(p.RetryAfter)}
	return err
}
