package mcp

import (
	"context"
	"errors"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A handleInput names a session, for a client that has neither a connection nor a conversation.
type handleInput struct {
	Sandbox string `json:"sandbox" jsonschema:"The handle that open_sandbox returned"`
}

type (
	handledCode struct {
		codeInput
		Sandbox string `json:"sandbox,omitempty" jsonschema:"The handle that open_sandbox returned. Without it nothing is kept."`
	}
	handledWrite struct {
		handleInput
		writeInput
	}
	handledRead struct {
		handleInput
		readInput
	}
	handledList struct {
		handleInput
		listInput
	}
)

func (s *Server) addHandleTools(life context.Context, execute *sdk.Tool) {
	add(life, s, execute, func(ctx context.Context, in handledCode) (*sdk.CallToolResult, error) {
		if in.Sandbox == "" {
			return s.execute(ctx, nil, in.codeInput)
		}
		return byHandle(ctx, s, in.Sandbox, s.execute, in.codeInput)
	})
	ending := "Unless the operator chose other times, it ends after 15 minutes without a call, or an hour after it was opened."
	if s.Persist {
		ending = "Its files are kept for days, until close_sandbox."
	}
	add(life, s, &sdk.Tool{
		Name: "open_sandbox", Annotations: &sdk.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
		Description: "Open a sandbox that keeps its files and variables, and return its handle. Pass that to the other tools as sandbox. " + ending,
	}, s.open)
	add(life, s, writeTool, func(ctx context.Context, in handledWrite) (*sdk.CallToolResult, error) {
		return byHandle(ctx, s, in.Sandbox, s.write, in.writeInput)
	})
	add(life, s, readTool, func(ctx context.Context, in handledRead) (*sdk.CallToolResult, error) {
		return byHandle(ctx, s, in.Sandbox, s.read, in.readInput)
	})
	add(life, s, listTool, func(ctx context.Context, in handledList) (*sdk.CallToolResult, error) {
		return byHandle(ctx, s, in.Sandbox, s.list, in.listInput)
	})
	add(life, s, &sdk.Tool{
		Name: "close_sandbox", Annotations: changes, Description: "Destroy a sandbox, with its variables, files and processes.",
	}, func(ctx context.Context, in handleInput) (*sdk.CallToolResult, error) {
		return byHandle(ctx, s, in.Sandbox, destroy, "")
	})
}

func (s *Server) open(ctx context.Context, _ struct{}) (*sdk.CallToolResult, error) {
	session, err := s.runner.OpenSession(ctx, s.sessionRequest())
	if err != nil {
		return nil, err
	}
	handle := s.handles.wrap(session.ID())
	result := seen(session, "sandbox: "+handle)
	result.StructuredContent = handleInput{handle}
	return result, nil
}

// byHandle takes only a handle that was made under the same grants, networks and root, so the model cannot reach the caller's other sessions.
func byHandle[In any](ctx context.Context, s *Server, handle string, do action[In], in In) (*sdk.CallToolResult, error) {
	id, issued := s.handles.unwrap(handle)
	var session brig.Session
	err := error(brig.ErrNotFound)
	if issued {
		session, err = s.runner.Session(ctx, id, s.Owner)
	}
	switch {
	case errors.Is(err, brig.ErrNotFound):
		return nil, fault.Hint(fault.Refuse(brig.ErrNotFound, "the sandbox %.100q is unknown, or has ended", handle), "call open_sandbox for a new one")
	case err != nil:
		return nil, err
	case session.Tier() < s.Floor:
		return nil, fault.Refuse(brig.ErrInsufficientIsolation, "the floor is %q and this sandbox's tier is %q", s.Floor, session.Tier())
	}
	return do(ctx, session, in)
}
