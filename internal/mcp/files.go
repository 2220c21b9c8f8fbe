package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/tap"
	"github.com/brig-sandbox/brig/receipt"
)

type writeInput struct {
	Path   string `json:"path" jsonschema:"Relative to /box"`
	Text   string `json:"text,omitempty" jsonschema:"The content, if it is text"`
	Base64 string `json:"base64,omitempty" jsonschema:"The content, if it is not text"`
}

type readInput struct {
	Path   string `json:"path" jsonschema:"Relative to /box"`
	Offset uint32 `json:"offset,omitempty" jsonschema:"The byte to start at, to go on with a long text"`
}

type listInput struct {
	Path string `json:"path,omitempty" jsonschema:"A directory, relative to /box; by default /box itself"`
}

func (s *Server) addSessionTools(life context.Context) {
	reads := &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	changes := &sdk.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)}
	add(life, s, &sdk.Tool{Name: "write_file", Annotations: changes, Description: "Create or replace a file in the sandbox."}, s.write)
	add(life, s, &sdk.Tool{Name: "read_file", Annotations: reads, Description: "Read a text file, or look at a PNG or JPEG, in the sandbox."}, s.read)
	add(life, s, &sdk.Tool{Name: "list_files", Annotations: reads, Description: "List a directory in the sandbox."}, s.list)
	add(life, s, &sdk.Tool{
		Name: "reset_session", Annotations: changes,
		Description: "Destroy the sandbox, with its variables, files and processes. The next call gets a fresh one.",
	}, s.reset)
}

// inBox also takes the absolute paths that a model sees in its code's output.
func inBox(path string) string {
	if path == "/box" || path == "/box/" {
		return "."
	}
	return strings.TrimPrefix(path, "/box/")
}

// changed reports a call that took a place in the session's chain.
func changed(session brig.Session, r *brig.Receipt, what string) *sdk.CallToolResult {
	result := textResult(fmt.Sprintf("tier: %s\nrecord_sha256: %s\n\n%s", session.Tier(), receipt.Digest(r), what))
	result.Meta = sdk.Meta{"brig/receipt": r}
	return result
}

func seen(session brig.Session, what string) *sdk.CallToolResult {
	return textResult(fmt.Sprintf("tier: %s\n\n%s", session.Tier(), what))
}

func (s *Server) write(ctx context.Context, in writeInput) (*sdk.CallToolResult, error) {
	content, err := base64.StdEncoding.DecodeString(in.Base64)
	switch {
	case err != nil:
		return nil, fault.Refuse(brig.ErrInvalidRequest, "base64 is not valid (%w): put plain text in text", err)
	case in.Base64 == "":
		content = []byte(in.Text)
	case in.Text != "":
		return nil, fault.Refuse(brig.ErrInvalidRequest, "give text or base64, not both")
	}
	session, err := s.session(ctx)
	if err != nil {
		return nil, err
	}
	var signed *brig.Receipt
	if err := session.WriteFile(tap.Receipt(ctx, &signed), inBox(in.Path), bytes.NewReader(content)); err != nil {
		return nil, err
	}
	what := fmt.Sprintf("Wrote %d bytes to %q.", len(content), in.Path)
	if signed != nil { // a daemon's client checks the receipt and does not hand it over
		return changed(session, signed, what), nil
	}
	return seen(session, what), nil
}

func (s *Server) read(ctx context.Context, in readInput) (*sdk.CallToolResult, error) {
	session, err := s.session(ctx)
	if err != nil {
		return nil, err
	}
	file, err := session.ReadFile(ctx, inBox(in.Path))
	if err != nil {
		return nil, fault.Before(err)
	}
	defer file.Close()
	if _, err := io.Copy(io.Discard, io.LimitReader(file, int64(in.Offset))); err != nil {
		return nil, fault.Before(err)
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(max(maxImageBytes, s.MaxChars))+utf8.UTFMax))
	if err != nil {
		return nil, fault.Before(err)
	}
	if mime := imageType(data); mime != "" {
		result := seen(session, fmt.Sprintf("An image of %d bytes.", len(data)))
		result.Content = append(result.Content, &sdk.ImageContent{MIMEType: mime, Data: data})
		return result, nil
	}
	end := min(len(data), s.MaxChars)
	for limit := min(len(data), end+utf8.UTFMax-1); end < limit && !utf8.RuneStart(data[end]); {
		end++
	}
	if !utf8.Valid(data[:end]) || bytes.IndexByte(data[:end], 0) >= 0 {
		return nil, fault.Refuse(brig.ErrUnsupported,
			"%.200q is neither UTF-8 text nor a PNG or JPEG of up to 3 MiB: convert or inspect it with execute_code", in.Path)
	}
	text := string(data[:end])
	if end < len(data) {
		text += fmt.Sprintf("\n[... the file goes on: read it again with offset %d ...]", int64(in.Offset)+int64(end))
	}
	return seen(session, "[content]\n"+text), nil
}

func (s *Server) list(ctx context.Context, in listInput) (*sdk.CallToolResult, error) {
	session, err := s.session(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := session.List(ctx, cmp.Or(inBox(in.Path), "."))
	if err != nil {
		return nil, fault.Before(err)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%d entries", len(entries))
	for _, e := range entries {
		fmt.Fprintf(&b, "\n%s %d %q", e.Type, e.Size, e.Name)
	}
	return seen(session, cut(b.String(), s.MaxChars)), nil
}

func (s *Server) reset(ctx context.Context, _ struct{}) (*sdk.CallToolResult, error) {
	session, err := s.session(ctx)
	if err != nil {
		return nil, err
	}
	r, err := session.Close(ctx)
	if err != nil {
		return nil, err
	}
	return changed(session, r, "The sandbox is destroyed. The next call gets a fresh one."), nil
}
