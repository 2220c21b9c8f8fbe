package receipt

import (
	"encoding/json"

	"github.com/brig-sandbox/brig/internal/base/boxpath"
)

type plainFile File

type fileJSON struct {
	plainFile
	Exact []byte `json:"path_base64,omitempty"`
}

// MarshalJSON adds path_base64 where Path is not UTF-8.
func (f File) MarshalJSON() ([]byte, error) {
	j := fileJSON{plainFile: plainFile(f)}
	j.Path, j.Exact = boxpath.ToJSON(f.Path)
	return json.Marshal(j)
}

// UnmarshalJSON takes Path from path_base64, if that is there.
func (f *File) UnmarshalJSON(data []byte) (err error) {
	var j fileJSON
	if err := json.Unmarshal(data, &j); err != nil {
		return err
	}
	*f = File(j.plainFile)
	f.Path, err = boxpath.FromJSON(j.Path, j.Exact)
	return err
}
