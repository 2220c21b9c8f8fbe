// Package change gives every kind of session the short forms of Apply.
package change

import (
	"context"
	"encoding/json"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// Short is embedded in a brig.Session, and set to its Apply.
type Short func(context.Context, brig.Change) (*brig.Receipt, error)

func (apply Short) do(ctx context.Context, c brig.Change) error {
	_, err := apply(ctx, c)
	return err
}

func (apply Short) WriteFile(ctx context.Context, path string, content io.Reader) error {
	return apply.do(ctx, brig.Change{Kind: brig.ChangeWrite, Path: path, Content: content})
}

func (apply Short) MakeDir(ctx context.Context, path string) error {
	return apply.do(ctx, brig.Change{Kind: brig.ChangeMakeDir, Path: path})
}

func (apply Short) Move(ctx context.Context, from, to string) error {
	return apply.do(ctx, brig.Change{Kind: brig.ChangeMove, Path: from, To: to})
}

func (apply Short) Remove(ctx context.Context, path string) error {
	return apply.do(ctx, brig.Change{Kind: brig.ChangeRemove, Path: path})
}

func (apply Short) Signal(ctx context.Context, id, signal int) error {
	return apply.do(ctx, brig.Change{Kind: brig.ChangeSignal, Process: id, Signal: signal})
}

// Unknown is the error for a change of no known kind.
func Unknown(c brig.Change) error {
	return fault.Refuse(brig.ErrInvalidRequest, "%.40q is not a kind of change: use write, mkdir, move, remove or signal", c.Kind)
}

// MoveDetail is the detail of a move's receipt.
func MoveDetail(to string) json.RawMessage {
	var detail struct {
		To    string `json:"to"`
		Exact []byte `json:"to_base64,omitempty"`
	}
	detail.To, detail.Exact = boxpath.ToJSON(to)
	data, _ := json.Marshal(detail) // it holds only text
	return data
}

// Terms is the request that a reset's receipt describes.
func Terms(next brig.Interpreter) brig.Request {
	return brig.Request{Interpreter: next.Name, Cwd: next.Cwd, Env: next.Env}
}

// List is brig.Session's Changes.
func List(ctx context.Context, s brig.Session) ([]brig.FileChange, error) {
	res, err := s.Run(ctx, brig.Request{Changes: true})
	if err != nil {
		return nil, err
	}
	return res.Changes, nil
}
