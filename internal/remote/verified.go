package remote

import (
	"context"

	"github.com/brig-sandbox/brig/receipt"
)

// Verified makes a call, and returns its reply only if verify accepts it. The keys are fetched first, so
// that nothing runs whose receipt could not be checked.
func Verified[T any](ctx context.Context, c *Conn, call func() (*T, error), verify func(*receipt.Keys, *T) error) (*T, error) {
	keys, err := c.Keys(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := call()
	if err != nil {
		return nil, err
	}
	if err := verify(keys, reply); err != nil {
		return nil, c.Unverified(err)
	}
	return reply, nil
}
