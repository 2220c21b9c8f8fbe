package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	maxTokenBytes = 16 << 10
	mintTimeout   = 30 * time.Second
)

// A Run is who a credential is made for.
type Run struct {
	Grant, Caller, Owner, ID string
	// Wall is the longest that the run's code may take.
	Wall time.Duration
}

// A Token is a secret for one run. Printing it shows nothing of it.
type Token struct {
	Value string
	// Expires, if set, has the token replaced halfway there, should the run last that long.
	Expires time.Time
}

// Format hides the value from every verb.
func (Token) Format(f fmt.State, _ rune) { fmt.Fprint(f, "[token]") }

// A Source makes a token. The text of its error is shown to the caller, so it holds no secret or address.
type Source func(context.Context, Run) (Token, error)

// A Credential says how a grant proves itself to the API. The zero value sends nothing.
type Credential struct {
	Source Source
	// Header carries Prefix and then the token. By default they are Authorization and "Bearer ".
	Header, Prefix string
}

// A minted credential is ready to send.
type minted struct {
	value            string // the header's
	token            string
	renewAt, expires time.Time
}

func (c Credential) mint(ctx context.Context, run Run) (minted, error) {
	if c.Source == nil {
		return minted{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, mintTimeout)
	defer cancel()
	token, err := c.Source(ctx, run)
	if err != nil {
		return minted{}, err
	}
	m := minted{token: strings.TrimSpace(token.Value), expires: token.Expires}
	switch {
	case m.token == "":
		return minted{}, errors.New("it is empty")
	case len(m.token) > maxTokenBytes || !isPrintable(m.token):
		return minted{}, fmt.Errorf("it must be one line of printable ASCII, of at most %d bytes", maxTokenBytes)
	case !m.expires.IsZero() && time.Until(m.expires) <= 0:
		return minted{}, errors.New("it has already expired")
	case !m.expires.IsZero():
		m.renewAt = time.Now().Add(time.Until(m.expires) / 2)
	}
	if m.value = c.Prefix + m.token; c.Header == "" && c.Prefix == "" {
		m.value = "Bearer " + m.token
	}
	return m, nil
}

// An OpaqueError keeps the text of its Cause, which may hold a secret or an address, out of messages.
type OpaqueError struct {
	Message string
	Cause   error
}

func (e *OpaqueError) Error() string { return e.Message }

// Unwrap returns the Cause.
func (e *OpaqueError) Unwrap() error { return e.Cause }
