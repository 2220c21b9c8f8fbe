// Package trace carries a request's traceparent, from W3C's Trace Context, to the log.
package trace

import (
	"context"
	"log/slog"
	"strings"
)

// Header is in net/http's form.
const Header = "Traceparent"

// A Parent is a valid traceparent, or empty.
type Parent string

// length is that of version 00. A later version may add fields, which are dropped.
const length = len("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")

// Parse returns nothing unless there is one value, and it is valid.
func Parse(values []string) Parent {
	if len(values) != 1 || len(values[0]) < length {
		return ""
	}
	text, rest := values[0][:length], values[0][length:]
	for i, c := range []byte(text) {
		if dash := i == 2 || i == 35 || i == 52; dash != (c == '-') || !dash && strings.IndexByte("0123456789abcdef", c) < 0 {
			return ""
		}
	}
	version, zero := text[:2], func(id string) bool { return strings.Trim(id, "0") == "" }
	if version == "ff" || rest != "" && (version == "00" || rest[0] != '-') || zero(text[3:35]) || zero(text[36:52]) {
		return ""
	}
	return Parent(text)
}

type key struct{}

// With returns a context that carries p.
func With(ctx context.Context, p Parent) context.Context {
	if p == "" {
		return ctx
	}
	return context.WithValue(ctx, key{}, p)
}

// From returns what With was given.
func From(ctx context.Context) Parent {
	p, _ := ctx.Value(key{}).(Parent)
	return p
}

// Attach adds the context's traceparent, if it has one, to a line of the log.
func Attach(ctx context.Context, attrs []slog.Attr) []slog.Attr {
	if p := From(ctx); p != "" {
		return append(attrs, slog.String("traceparent", string(p)), slog.String("trace_id", string(p[3:35])))
	}
	return attrs
}
