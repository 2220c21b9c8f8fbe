package brig

import (
	"time"
)

// A PortLink lets a browser see the HTTP server on a session's port.
type PortLink struct {
	// URL holds a secret: whoever opens it may use the port until Expires.
	URL     string    `json:"url"`
	Expires time.Time `json:"expires"`
	// Origin is the port's address, without the secret.
	Origin string `json:"origin"`
}
