// Package mcp offers a Runner to a model, as tools of the Model Context Protocol.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/version"
)

// Options are the application's choices. No tool has an argument that changes one.
type Options struct {
	// Floor is TierContainer if it is zero.
	Floor  brig.Tier
	Owner  string
	Grants []string
	// These are as in a brig.Request.
	Networks                         []string
	Image, User, Snapshot, Workspace string
	Writable                         bool
	// Uploaded says that Snapshot stands for a workspace.
	Uploaded bool
	// Persist keeps an idle session's files, also across restarts.
	Persist bool
	// Conversation is the session's key. Without one, the model opens sandboxes and names them by handles.
	Conversation   string
	Limits         brig.Limits
	Strict         bool
	Idle, Lifetime time.Duration
	// MaxChars is DefaultMaxChars if it is zero.
	MaxChars int
	// Used is given the conversation's session before each call. BeforeReset can refuse its destruction.
	Used        func(brig.Session)
	BeforeReset func(context.Context, brig.Session) error
}

// A Server is the tools of one owner and conversation.
type Server struct {
	Options
	runner   brig.Runner
	protocol *sdk.Server
	last     atomic.Pointer[brig.Session]
	// handles is used where there is no Conversation.
	handles seal
	// hold waits for a share of a daemon's memory.
	hold func(size int64) error
}

type codeInput struct {
	Language string `json:"language" jsonschema:"One of the languages in the tool's description"`
	Code     string `json:"code" jsonschema:"The source code to run"`
}

// New asks the runner what it offers, for the tools' descriptions. Calls are made with ctx's caller, and
// end with ctx. The options must have a Conversation.
func New(ctx context.Context, runner brig.Runner, o Options) (*Server, error) {
	return newServer(ctx, runner, o, nil, nil)
}

func newServer(life context.Context, runner brig.Runner, o Options, schemas *sdk.SchemaCache, handles seal) (*Server, error) {
	o.Floor, o.MaxChars = cmp.Or(o.Floor, brig.TierContainer), cmp.Or(o.MaxChars, DefaultMaxChars)
	s := &Server{Options: o, runner: runner, handles: handles, hold: func(int64) error { return nil }}
	if err := s.sessionRequest().Validate(); err != nil {
		return nil, err
	}
	info, err := runner.Info(life)
	if err != nil {
		return nil, err
	}
	state := keptState
	if o.Conversation == "" {
		state = handleState
	}
	description, err := describe(info, o, state)
	if err != nil {
		return nil, err
	}
	if slices.Contains(o.Networks, packagesNetwork) {
		s.Limits = roomToInstall(o, info.Ceilings)
	}
	s.protocol = sdk.NewServer(&sdk.Implementation{Name: "brig", Version: version.String()},
		&sdk.ServerOptions{
			SchemaCache: schemas, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
			// The tools' descriptions name one caller's grants.
			SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" },
		})
	execute := &sdk.Tool{Name: "execute_code", Description: description, Annotations: &sdk.ToolAnnotations{OpenWorldHint: new(len(o.Grants)+len(o.Networks) > 0)}}
	if o.Conversation == "" {
		s.addHandleTools(life, execute)
		return s, nil
	}
	add(life, s, execute, inConversation(s, s.execute))
	add(life, s, writeTool, inConversation(s, s.write))
	add(life, s, readTool, inConversation(s, s.read))
	add(life, s, listTool, inConversation(s, s.list))
	add(life, s, resetTool, inConversation(s, s.reset))
	return s, nil
}

// roomToInstall raises the defaults to those in which pandas installs. Files count as memory unless the root is
// writable, and a snapshot brings its own limits.
func roomToInstall(o Options, ceilings brig.Limits) brig.Limits {
	l := o.Limits
	l.CPU, l.Wall = cmp.Or(l.CPU, min(2*time.Minute, ceilings.CPU)), cmp.Or(l.Wall, min(5*time.Minute, ceilings.Wall))
	if o.Snapshot != "" && !o.Uploaded {
		return l
	}
	l.MemoryBytes = cmp.Or(l.MemoryBytes, min(1536<<20, ceilings.MemoryBytes))
	if !o.Writable && o.Workspace == "" {
		l.DiskBytes = cmp.Or(l.DiskBytes, min(1<<30, ceilings.DiskBytes))
	}
	return l
}

// An action is what a tool does, once its session is known.
type action[In any] func(context.Context, brig.Session, In) (*sdk.CallToolResult, error)

func inConversation[In any](s *Server, do action[In]) func(context.Context, In) (*sdk.CallToolResult, error) {
	return func(ctx context.Context, in In) (*sdk.CallToolResult, error) {
		session, err := s.session(ctx)
		if err != nil {
			return nil, err
		}
		return do(ctx, session, in)
	}
}

// add reports brig's errors as results, which a client shows to its model.
func add[In any](life context.Context, s *Server, tool *sdk.Tool, do func(context.Context, In) (*sdk.CallToolResult, error)) {
	sdk.AddTool(s.protocol, tool, func(call context.Context, _ *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		ctx, cancel := context.WithCancel(life)
		defer cancel()
		defer context.AfterFunc(call, cancel)()
		result, err := do(ctx, in)
		if err != nil {
			e := fault.From(err)
			if e.Is(brig.ErrInsufficientIsolation) {
				e.Hint = "only the application can change the floor: --min-tier for brig mcp, the Brig-Min-Tier header for a daemon"
			}
			result = textResult(renderError(e))
			result.IsError = true
		}
		return result, nil, nil
	})
}

func textResult(text string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
}

// ServeStdio answers on stdin and stdout until the client leaves or ctx ends.
func (s *Server) ServeStdio(ctx context.Context) error {
	return s.protocol.Run(ctx, &sdk.StdioTransport{})
}

// CloseSession ends the session that this Server last used, if there is one.
func (s *Server) CloseSession(ctx context.Context) error {
	if last := s.last.Swap(nil); last != nil {
		if _, err := (*last).Close(ctx); !errors.Is(err, brig.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (s *Server) sessionRequest() brig.SessionRequest {
	return brig.SessionRequest{
		Key: s.Conversation, Owner: s.Owner, Grants: s.Grants, MinimumIsolation: s.Floor,
		Limits: s.Limits, Strict: s.Strict, Idle: s.Idle, Lifetime: s.Lifetime,
		Networks: s.Networks, Image: s.Image, Writable: s.Writable, Snapshot: s.Snapshot, Workspace: s.Workspace, Persist: s.Persist,
	}
}

// session goes by the key on every call, so that one which has expired is replaced.
func (s *Server) session(ctx context.Context) (brig.Session, error) {
	session, err := s.runner.OpenSession(ctx, s.sessionRequest())
	if err == nil {
		if s.last.Store(&session); s.Used != nil {
			s.Used(session)
		}
	}
	return session, err
}

// execute uses a fresh sandbox where there is no session.
func (s *Server) execute(ctx context.Context, session brig.Session, in codeInput) (*sdk.CallToolResult, error) {
	req, run := brig.Request{Language: in.Language, Code: in.Code, User: s.User, MinimumIsolation: s.Floor}, s.runner.Run
	if session == nil {
		req.Owner, req.Grants, req.Limits, req.Strict = s.Owner, s.Grants, s.Limits, s.Strict
		req.Networks, req.Image, req.Writable, req.Snapshot = s.Networks, s.Image, s.Writable, s.Snapshot
	} else {
		run, req.Shell = session.Run, slices.Contains([]string{"bash", "sh", "shell"}, strings.ToLower(strings.TrimSpace(in.Language)))
	}
	res, err := run(ctx, req)
	if err != nil {
		return nil, err
	}
	result := textResult(render(res, s.MaxChars))
	result.IsError, result.Meta = res.Status != brig.OK, sdk.Meta{"brig/receipt": res.Receipt}
	for _, d := range res.Displays {
		if mime := imageType(d.Bytes); mime != "" && len(result.Content) <= maxImages {
			if err := s.hold(encodedCost * int64(len(d.Bytes))); err != nil {
				return nil, fault.After(err)
			}
			result.Content = append(result.Content, &sdk.ImageContent{MIMEType: mime, Data: d.Bytes})
		}
	}
	return result, nil
}
