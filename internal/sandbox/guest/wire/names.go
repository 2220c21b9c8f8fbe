package wire

import (
	"cmp"
	"encoding/json"

	"github.com/brig-sandbox/brig/internal/base/boxpath"
)

type plainRequest Request

// requestJSON carries the paths that are not UTF-8, which JSON's text would alter.
type requestJSON struct {
	plainRequest
	ExactPath []byte `json:"path_base64,omitempty"`
	ExactTo   []byte `json:"to_base64,omitempty"`
}

// MarshalJSON keeps every byte of the paths.
func (r Request) MarshalJSON() ([]byte, error) {
	j := requestJSON{plainRequest: plainRequest(r)}
	j.Path, j.ExactPath = boxpath.ToJSON(r.Path)
	j.To, j.ExactTo = boxpath.ToJSON(r.To)
	return json.Marshal(j)
}

// UnmarshalJSON reverses MarshalJSON.
func (r *Request) UnmarshalJSON(data []byte) error {
	var j requestJSON
	err := json.Unmarshal(data, &j)
	*r = Request(j.plainRequest)
	r.Path, r.To = cmp.Or(string(j.ExactPath), j.Path), cmp.Or(string(j.ExactTo), j.To)
	return err
}
