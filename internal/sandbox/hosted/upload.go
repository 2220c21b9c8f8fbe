package hosted

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

// Multipart returns a call, without its Route, that streams a file as the named part of a form. Metadata,
// if there is any, goes ahead of it as JSON.
func Multipart(file string, metadata any, part string) Call {
	boundary := rand.Text()
	var head []byte
	if metadata != nil {
		text, _ := json.Marshal(metadata)
		head = fmt.Appendf(head, "--%s\r\nContent-Disposition: form-data; name=\"metadata\"\r\nContent-Type: application/json\r\n\r\n%s\r\n", boundary, text)
	}
	head = fmt.Appendf(head, "--%s\r\nContent-Disposition: form-data; name=%q; filename=\"upload\"\r\nContent-Type: application/octet-stream\r\n\r\n", boundary, part)
	return Call{
		Header: http.Header{"Content-Type": {"multipart/form-data; boundary=" + boundary}},
		Body: func() (io.Reader, error) {
			f, err := os.Open(file)
			return struct {
				io.Reader
				io.Closer
			}{io.MultiReader(bytes.NewReader(head), f, strings.NewReader("\r\n--"+boundary+"--\r\n")), f}, err
		},
	}
}
