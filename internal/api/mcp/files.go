package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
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

var (
	reads   = &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	changes = &sdk.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)}

	writeTool = &sdk.Tool{Name: "write_file", Annotations: changes, Description: "Create or replace a file in the sandbox."}
	readTool  = &sdk.Tool{Name: "read_file", Annotations: reads, Description: "Read a text file, or look at a PNG or JPEG, in the sandbox. Any other file comes back as a resource."}
	listTool  = &sdk.Tool{Name: "list_files", Annotations: reads, Description: "List a directory in the sandbox."}
	resetTool = &sdk.Tool{
		Name: "reset_session", Annotations: changes,
		Description: "Destroy the sandbox, with its variables, files and processes. The next call gets a fresh one.",
	}
)

// changed reports a call that took a place in the session's chain.
func changed(session brig.Session, r *brig.Receipt, what string) *sdk.CallToolResult {
	result := textResult(fmt.Sprintf("tier: %s\nrecord_sha256: %s\n\n%s", session.Tier(), receipt.Digest(r), what))
	result.Meta = sdk.Meta{"brig/receipt": r}
	return result
}

func seen(session brig.Session, what string) *sdk.CallToolResult {
	return textResult(fmt.Sprintf("tier: %s\n\n%s", session.Tier(), what))
}

func (s *Server) write(ctx context.Context, session brig.Session, in writeInput) (*sdk.CallToolResult, error) {
	content, err := base64.StdEncoding.DecodeString(in.Base64)
	switch {
	case err != nil:
		return nil, fault.Refuse(brig.ErrInvalidRequest, "base64 is not valid (%w): put plain text in text", err)
	case in.Base64 == "":
		content = []byte(in.Text)
	case in.Text != "":
		return nil, fault.Refuse(brig.ErrInvalidRequest, "give text or base64, not both")
	}
	signed, err := session.Apply(ctx, brig.Change{Kind: brig.ChangeWrite, Path: in.Path, Content: bytes.NewReader(content)})
	if err != nil {
		return nil, err
	}
	return changed(session, signed, fmt.Sprintf("Wrote %d bytes to %q.", len(content), in.Path)), nil
}

func (s *Server) read(ctx context.Context, session brig.Session, in readInput) (*sdk.CallToolResult, error) {
	file, err := session.ReadFile(ctx, in.Path)
	if err != nil {
		return nil, fault.Before(err)
	}
	defer file.Close()
	if _, err := io.Copy(io.Discard, io.LimitReader(file, int64(in.Offset))); err != nil {
		return nil, fault.Before(err)
	}
	content, most := bufio.NewReader(file), int64(s.MaxChars)
	if head, _ := content.Peek(8); imageType(head) != "" { // the next read meets the error again
		most = max(most, maxImageBytes)
	}
	if err := s.hold(encodedCost * most); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(content, most+utf8.UTFMax))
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
		return s.resource(session, in, io.MultiReader(bytes.NewReader(data), content))
	}
	text := string(data[:end])
	if end < len(data) {
		text += fmt.Sprintf("\n[... the file goes on: read it again with offset %d ...]", int64(in.Offset)+int64(end))
	}
	return seen(session, "[content]\n"+text), nil
}

// maxResourceBytes keeps a reply, in base64, within what a message may have.
const maxResourceBytes = 8 << 20

// resource returns a file that a model cannot read, for its client to save or to show.
func (s *Server) resource(session brig.Session, in readInput, content io.Reader) (*sdk.CallToolResult, error) {
	if in.Offset > 0 {
		return nil, fault.Refuse(brig.ErrUnsupported, "%.200q is not UTF-8 text at offset %d: inspect it with execute_code", in.Path, in.Offset)
	}
	var data bytes.Buffer
	for step := int64(64 << 10); ; step = min(2*step, maxResourceBytes+1-int64(data.Len())) {
		if err := s.hold(encodedCost * step); err != nil {
			return nil, err
		}
		if _, err := io.CopyN(&data, content, step); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fault.Before(err)
		}
		if data.Len() > maxResourceBytes {
			return nil, fault.Refuse(brig.ErrTooLarge, "%.200q is not UTF-8 text, and has more than 8 MiB: compress, split or inspect it with execute_code", in.Path)
		}
	}
	// The type goes by the bytes. A client might render HTML or SVG, or give its model an image that is too large.
	kind := http.DetectContentType(data.Bytes())
	if strings.HasPrefix(kind, "text/") || strings.HasPrefix(kind, "image/") {
		kind = "application/octet-stream"
	}
	name := url.URL{Scheme: "brig", Host: "sandbox", Path: path.Clean(in.Path)}
	if !path.IsAbs(in.Path) {
		name.Path = path.Join("/box", in.Path)
	}
	result := seen(session, fmt.Sprintf("A file of %d bytes that is not UTF-8 text, attached as a resource. To read it, use execute_code.", data.Len()))
	result.Content = append(result.Content, &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: name.String(), MIMEType: kind, Blob: data.Bytes()}})
	return result, nil
}

func (s *Server) list(ctx context.Context, session brig.Session, in listInput) (*sdk.CallToolResult, error) {
	entries, err := session.List(ctx, cmp.Or(in.Path, "."))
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

func (s *Server) reset(ctx context.Context, session brig.Session, _ struct{}) (*sdk.CallToolResult, error) {
	if s.BeforeReset != nil {
		if err := s.BeforeReset(ctx, session); err != nil {
			return nil, err
		}
	}
	return destroy(ctx, session, " The next call gets a fresh one.")
}

func destroy(ctx context.Context, session brig.Session, sequel string) (*sdk.CallToolResult, error) {
	r, err := session.Close(ctx)
	if err != nil {
		return nil, err
	}
	return changed(session, r, "The sandbox is destroyed."+sequel), nil
}
