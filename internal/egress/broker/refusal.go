package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
)

// cancelled is the reason that a call has until it is complete.
const cancelled = "cancelled"

// A refusal is an answer of the broker's own. Its text holds nothing that came from the API or the network.
type refusal struct {
	Status int `json:"status"`
	// Reason is one of a fixed set of words, and goes in the result.
	Reason string   `json:"refused"`
	Detail string   `json:"detail"`
	Routes []string `json:"routes,omitempty"`
	Query  []string `json:"query,omitempty"`
}

// refuse is for a call that the API never saw.
func refuse(reason, format string, args ...any) *refusal {
	return &refusal{Status: http.StatusForbidden, Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// fail is for a call that the API may have acted on.
func fail(reason, format string, args ...any) *refusal {
	return refuse(reason, format, args...).withStatus(http.StatusBadGateway)
}

func (r *refusal) withStatus(status int) *refusal {
	r.Status = status
	return r
}

// trouble describes a network error without its text, which names addresses.
func trouble(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its TLS certificate is not trusted"
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name could not be resolved"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return "it accepted no connection"
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "it took too long"
	}
	return "its answer was cut short or could not be read"
}
