package spooljson

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"

	"github.com/brig-sandbox/brig/internal/base/spool"
)

// A Document is one line of JSON that is ready to send. It needs only its spool, and not the value that it
// was made of, so a slow reader keeps no memory from others.
type Document struct {
	text    *spool.Buffer
	splices []splice
}

// A splice is a member whose content is encoded as it is sent.
type splice struct {
	at   int64
	name string
	blob *spool.Blob
	// isStream sends it as text, and where that lost anything, again as name_base64.
	isStream bool
}

// Verbatim returns a document of exactly these bytes.
func Verbatim(s *spool.Spool, data []byte) (*Document, error) {
	text := s.NewBuffer()
	_, err := text.Write(data)
	return &Document{text: text}, err
}

// Size counts the document's bytes, or is -1 where that is not known until they are sent.
func (d *Document) Size() int64 {
	size := d.text.Size()
	for _, s := range d.splices {
		if s.isStream {
			return -1
		}
		size += int64(len(`,"":""`)+len(s.name)) + (s.blob.Size()+2)/3*4
	}
	return size
}

// Send writes the document. It may be called again.
func (d *Document) Send(w io.Writer) error {
	if len(d.splices) == 0 {
		_, err := d.text.WriteTo(w)
		return err
	}
	out, sent := bufio.NewWriterSize(struct{ io.Writer }{w}, int(min(uint64(d.Size()), 128<<10))), int64(0)
	for _, s := range d.splices {
		if _, err := out.ReadFrom(d.text.Reader(spool.Span{From: sent, To: s.at})); err != nil {
			return err
		}
		if err := s.write(out); err != nil {
			return err
		}
		sent = s.at
	}
	if _, err := out.ReadFrom(d.text.Reader(spool.Span{From: sent, To: d.text.Size()})); err != nil {
		return err
	}
	return out.Flush()
}

func (s splice) write(w *bufio.Writer) error {
	if s.isStream {
		if altered, err := writeText(w, s.name, s.blob.Reader()); err != nil || !altered {
			return err
		}
		s.name += "_base64"
	}
	return writeBase64(w, s.name, s.blob.Reader(), s.blob.Size())
}

// writeText adds a member to an object that has some already, as writeBase64 does.
func writeText(w *bufio.Writer, name string, r io.Reader) (altered bool, err error) {
	var quoted bytes.Buffer
	encoder := newEncoder(&quoted)
	_, _ = w.WriteString(`,"` + name + `":"`) // the last write reports it
	altered, err = spool.EachText(r, func(piece string) error {
		quoted.Reset()
		if err := encoder.Encode(piece); err != nil {
			return err
		}
		_, err := w.Write(quoted.Bytes()[1 : quoted.Len()-len("\"\n")])
		return err
	})
	if err != nil {
		return altered, err
	}
	return altered, w.WriteByte('"')
}

func writeBase64(w *bufio.Writer, name string, r io.Reader, size int64) error {
	_, _ = w.WriteString(`,"` + name + `":"`) // the last write reports it
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	if _, err := spool.Copy(encoder, r, size); err != nil {
		return err
	}
	_ = encoder.Close()
	return w.WriteByte('"')
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}
