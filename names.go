package brig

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

type plainFileInfo FileInfo

type fileInfoJSON struct {
	plainFileInfo
	Exact []byte `json:"name_base64,omitempty"`
}

// MarshalJSON adds name_base64 where Name is not UTF-8.
func (f FileInfo) MarshalJSON() ([]byte, error) {
	j := fileInfoJSON{plainFileInfo: plainFileInfo(f)}
	j.Name, j.Exact = boxpath.ToJSON(f.Name)
	return json.Marshal(j)
}

// UnmarshalJSON takes Name from name_base64, if that is there.
func (f *FileInfo) UnmarshalJSON(data []byte) (err error) {
	var j fileInfoJSON
	if err := json.Unmarshal(data, &j); err != nil {
		return err
	}
	*f = FileInfo(j.plainFileInfo)
	f.Name, err = boxpath.FromJSON(j.Name, j.Exact)
	return err
}

type plainFileEvent FileEvent

type fileEventJSON struct {
	plainFileEvent
	Exact []byte `json:"path_base64,omitempty"`
}

// MarshalJSON adds path_base64 where Path is not UTF-8.
func (e FileEvent) MarshalJSON() ([]byte, error) {
	j := fileEventJSON{plainFileEvent: plainFileEvent(e)}
	j.Path, j.Exact = boxpath.ToJSON(e.Path)
	return json.Marshal(j)
}

// UnmarshalJSON takes Path from path_base64, if that is there.
func (e *FileEvent) UnmarshalJSON(data []byte) (err error) {
	var j fileEventJSON
	if err := json.Unmarshal(data, &j); err != nil {
		return err
	}
	*e = FileEvent(j.plainFileEvent)
	e.Path, err = boxpath.FromJSON(j.Path, j.Exact)
	return err
}
