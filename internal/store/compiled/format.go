package compiled

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"

	"github.com/brig-sandbox/brig"
)

// A Program is the result of a compilation that succeeded.
type Program struct {
	// Files have their content in Bytes.
	Files []brig.File
	// Output is what the compiler printed.
	Output string
}

// A program's file is the SHA-256 of its key and of the rest; an index, as a line of JSON; and the contents.
type (
	index struct {
		Version int         `json:"version"`
		Output  []byte      `json:"output"`
		Files   []indexFile `json:"files"`
	}
	indexFile struct {
		Path       []byte `json:"path"`
		Executable bool   `json:"executable"`
		Size       int    `json:"size"`
	}
)

const version = 1

func encode(key Key, p *Program) (pieces [][]byte, size int64) {
	head := index{Version: version, Output: []byte(p.Output)}
	pieces = make([][]byte, 2)
	for _, f := range p.Files {
		head.Files, pieces = append(head.Files, indexFile{[]byte(f.Path), f.Executable, len(f.Bytes)}), append(pieces, f.Bytes)
	}
	line, _ := json.Marshal(head) // none of its types can fail
	pieces[1] = append(line, '\n')
	pieces[0] = checksum(key, pieces[1:]...)
	for _, piece := range pieces {
		size += int64(len(piece))
	}
	return pieces, size
}

func decode(key Key, data []byte) *Program {
	if len(data) < sha256.Size || !bytes.Equal(data[:sha256.Size], checksum(key, data[sha256.Size:])) {
		return nil
	}
	line, contents, _ := bytes.Cut(data[sha256.Size:], []byte("\n"))
	var head index
	if json.Unmarshal(line, &head) != nil || head.Version != version {
		return nil
	}
	p := &Program{Output: string(head.Output)}
	for _, f := range head.Files {
		if f.Size < 0 || f.Size > len(contents) {
			return nil
		}
		p.Files = append(p.Files, brig.File{Path: string(f.Path), Executable: f.Executable, Bytes: contents[:f.Size:f.Size]})
		contents = contents[f.Size:]
	}
	return p
}

func checksum(key Key, pieces ...[]byte) []byte {
	h := sha256.New()
	h.Write(key[:])
	for _, piece := range pieces {
		h.Write(piece)
	}
	return h.Sum(nil)
}
