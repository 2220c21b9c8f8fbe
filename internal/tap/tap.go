// Package tap hands a front end the receipt of a session call whose method does not return one.
package tap

import (
	"context"

	"github.com/brig-sandbox/brig"
)

type key struct{}

// Receipt returns a context for one call, which stores the call's receipt in *into.
func Receipt(ctx context.Context, into **brig.Receipt) context.Context {
	return context.WithValue(ctx, key{}, into)
}

// Put delivers the receipt of the call that ctx belongs to. Use it before that call returns.
func Put(ctx context.Context, r *brig.Receipt) {
	if into, ok := ctx.Value(key{}).(**brig.Receipt); ok {
		*into = r
	}
}
