package server

import (
	"net/http"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
)

// A Dialect is how another API names its caller and words its errors.
type Dialect struct {
	// Token returns the brig token that a request stands for.
	Token func(*http.Request) (string, error)
	// Problem returns the status and the JSON of an error.
	Problem func(*brig.Error) (status int, body any)
}

// Speak answers a request of another API with the daemon's authentication, deadlines, accounts and log.
func (s *Server) Speak(d Dialect, w http.ResponseWriter, r *http.Request, route string, handler func(*Call) (any, error)) {
	c := s.newCall(w, r)
	c.dialect = &d
	s.serveCall(c, route, false, handler)
}

func (c *Call) token() (string, error) {
	if c.dialect != nil {
		return c.dialect.Token(c.Request)
	}
	return bearer(c.Request), nil
}

// Send answers with JSON and a status of the handler's choice.
func (c *Call) Send(status int, v any) error { return c.send(status, wire.JSON, v) }
