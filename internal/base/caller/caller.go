// Package caller carries the authenticated caller from a front end to the engine.
package caller

import "context"

// Local is the caller of the library and of the command.
const Local = "local"

// An Identity is a caller. A name that is revoked and added again has another ID, and is a stranger.
type Identity struct{ Name, ID string }

type key struct{}

// As returns a context whose calls are made on behalf of who.
func As(ctx context.Context, who Identity) context.Context {
	return context.WithValue(ctx, key{}, who)
}

// Who returns the caller.
func Who(ctx context.Context) Identity {
	if who, ok := ctx.Value(key{}).(Identity); ok {
		return who
	}
	return Identity{Name: Local}
}

// With returns a context whose calls are made on behalf of name.
func With(ctx context.Context, name string) context.Context { return As(ctx, Identity{Name: name}) }

// From returns the caller's name.
func From(ctx context.Context) string { return Who(ctx).Name }

// ID returns the caller's ID.
func ID(ctx context.Context) string { return Who(ctx).ID }

// OwnImages begins the name of each image that a caller has built through the daemon.
const OwnImages = "caller:"

// Images begins the names of the images that are this caller's alone.
func (who Identity) Images() string { return OwnImages + who.Name + ":" + who.ID + "/" }

type adminKey struct{}

// AsAdmin lets the context's caller list and end what other callers have. Use it only for a call that does nothing else.
func AsAdmin(ctx context.Context) context.Context {
	return context.WithValue(ctx, adminKey{}, Who(ctx))
}

// IsAdmin reports whether AsAdmin was called for the context's present caller.
func IsAdmin(ctx context.Context) bool { return ctx.Value(adminKey{}) == Who(ctx) }
