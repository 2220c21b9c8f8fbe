// Package caller carries the authenticated caller's name from a front end to the engine.
package caller

import "context"

// Local is the caller of the library and of the command.
const Local = "local"

type key struct{}

// With returns a context whose calls are made on behalf of name.
func With(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, key{}, name)
}

// From returns the caller's name.
func From(ctx context.Context) string {
	if name, ok := ctx.Value(key{}).(string); ok {
		return name
	}
	return Local
}
