package spooljson

import (
	"bufio"
	"bytes"
	"io"

	"github.com/brig-sandbox/brig/internal/base/spool"
)

// members names those that hold content, and tells which of them are base64.
type members map[string]bool

var fileMembers = members{"text": false, "base64": true}

// mostFiles is as many as a request or a result may hold. Any more stay in the remainder, which is paid for.
const mostFiles = 10_000

// split takes the content out of a large document: the members at its top that are named, and if there are
// any, those of its "files".
func split(s *spool.Spool, body *spool.Buffer, content members) (*remainder, error) {
	if body.Size() <= small || s == nil {
		data, err := body.Bytes(spool.Span{To: min(body.Size(), small)})
		return &remainder{text: body, values: bytes.Count(data, []byte(","))}, err
	}
	rest := &remainder{text: s.NewBuffer(), top: map[string]*spool.Blob{}}
	sp := &splitter{spool: s, content: content, rest: rest, in: bufio.NewReaderSize(body.Reader(body.All()), window), out: bufio.NewWriter(rest.text)}
	if err := sp.run(); err != nil {
		return nil, err
	}
	return rest, sp.out.Flush()
}

// A splitter follows only as much of the syntax as tells it where it is. Putting one string in the place of
// another neither mends a document nor breaks it, so the decoder still finds each mistake in the rest.
type splitter struct {
	spool   *spool.Spool
	content members
	rest    *remainder
	in      *bufio.Reader
	out     *bufio.Writer

	depth  int
	levels [4]level // by depth, as far as a file's members
}

type level struct {
	isObject, inValue bool
	name              string
	index             int
}

func (sp *splitter) run() error {
	for {
		c, err := sp.in.ReadByte()
		if err == io.EOF { //nolint:errorlint // as Read returns it
			return nil
		} else if err != nil {
			return err
		}
		if err = sp.out.WriteByte(c); err != nil {
			return err
		}
		switch c {
		case '{', '[':
			if sp.depth++; sp.tracked() {
				sp.levels[sp.depth] = level{isObject: c == '{'}
			}
		case '}', ']':
			sp.depth--
		case ':':
			if sp.tracked() {
				sp.levels[sp.depth].inValue = true
			}
		case ',':
			if sp.rest.values++; sp.tracked() {
				l := &sp.levels[sp.depth]
				l.inValue, l.index = false, l.index+1
			}
		case '"':
			if err := sp.quoted(); err != nil {
				return err
			}
			_ = sp.out.WriteByte('"') // the next write reports it
		}
	}
}

func (sp *splitter) tracked() bool { return sp.depth > 0 && sp.depth < len(sp.levels) }

func (sp *splitter) quoted() error {
	if !sp.tracked() || !sp.levels[sp.depth].isObject {
		return sp.keep(nil)
	}
	here, top, list := &sp.levels[sp.depth], sp.levels[1], sp.levels[2]
	if !here.inValue {
		return sp.keep(&here.name)
	}
	if isBase64, found := sp.content[here.name]; found && sp.depth == 1 && sp.rest.top[here.name] == nil {
		return sp.take(isBase64, func(b *spool.Blob) { sp.rest.top[here.name] = b })
	}
	inFile := sp.content != nil && sp.depth == 3 && top.name == "files" && !list.isObject && len(sp.rest.files) < mostFiles
	if isBase64, found := fileMembers[here.name]; found && inFile {
		return sp.take(isBase64, func(b *spool.Blob) { sp.rest.files = append(sp.rest.files, fileContent{list.index, b}) })
	}
	return sp.keep(nil)
}

// keep copies a string, and notes how it begins if it is a member's name.
func (sp *splitter) keep(name *string) error {
	return eachPiece(sp.in, func(piece []byte) error {
		if name != nil {
			*name, name = string(piece[:min(len(piece), 32)]), nil
		}
		_, err := sp.out.Write(piece)
		return err
	})
}

// take decodes a string into a blob, unless it is empty.
func (sp *splitter) take(isBase64 bool, found func(*spool.Blob)) error {
	content := sp.spool.NewBuffer()
	decoder := base64Decoder{to: content}
	err := eachPiece(sp.in, func(piece []byte) error {
		text, err := unescape(piece)
		if err == nil && isBase64 {
			err = decoder.write(text)
		} else if err == nil {
			_, err = content.Write(text)
		}
		return err
	})
	if err == nil {
		err = decoder.end()
	}
	if err != nil || content.Size() == 0 {
		return err
	}
	blob, err := content.Blob(content.All())
	found(blob)
	return err
}
