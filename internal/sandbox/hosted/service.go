package hosted

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/brig-sandbox/brig"
)

// A Service is a vendor's API.
type Service interface {
	// Endpoint is the API's address, and whether that is the vendor's own.
	Endpoint() (url string, vendors bool)
	// Create asks for a sandbox with no network, which carries the order's labels and ends by itself.
	Create(ctx context.Context, order Order) (Sandbox, error)
	// List returns the labels of a lease's sandboxes, by their ids.
	List(ctx context.Context, lease string) (map[string]Labels, error)
	// Delete succeeds too where the sandbox is gone already.
	Delete(ctx context.Context, id string) error
}

// An Order describes a sandbox to create.
type Order struct {
	Labels   Labels
	Lifetime time.Duration
	Limits   brig.Limits
	// Doubt is called when an attempt may have made a sandbox that no reply names.
	Doubt func()
}

// Labels say which running brig made a sandbox, and for which of its orders.
type Labels struct {
	Lease string `json:"brig-lease"`
	Order string `json:"brig-order"`
}

// A Sandbox is one of a service's.
type Sandbox interface {
	ID() string
	// Verify waits until it runs, and reads its network policy back. It fails unless that denies everything.
	Verify(ctx context.Context) error
	// Upload copies a local file in.
	Upload(ctx context.Context, from, to string) error
	// Attach connects to the command's stdin and stdout, until ctx ends. The first call starts the command.
	// The stream may lose output while it is being replaced, and may repeat a write.
	Attach(ctx context.Context, cmd Command) (io.ReadWriter, error)
}

// A Command is the one that a sandbox runs.
type Command struct {
	Argv   []string
	Root   bool
	Stderr io.Writer
}

// ErrNoRoot is Attach's error where the service has no such user.
var ErrNoRoot = errors.New("the service runs nothing as root")

// Exited ends a stream with the command's exit code. Any other error means that the stream was cut.
type Exited int

func (e Exited) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// OpenNetwork is Verify's refusal.
func OpenNetwork(found string) error {
	return fmt.Errorf("the sandbox's network policy is not deny-all (%.200s): remove the account's rules that allow traffic", found)
}
