package judge0

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
)

const (
	maxExtracted = 32 << 20
	maxEntries   = 10_000
)

// unzip reads additional_files. The names are left for Request.Validate to check.
func unzip(archive []byte) (files []brig.File, err error) {
	if len(archive) == 0 {
		return nil, nil
	}
	// The reader keeps every entry in memory, so they are counted first, by their signatures.
	if len(archive) > maxExtracted || bytes.Count(archive, []byte("PK\x01\x02")) > maxEntries {
		return nil, fmt.Errorf("may have at most %d MiB and %d entries", maxExtracted>>20, maxEntries)
	}
	r, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, errors.New("is not a zip file")
	}
	room := uint64(maxExtracted)
	for _, entry := range r.File {
		name := strings.ReplaceAll(entry.Name, `\`, "/") // as Windows PowerShell writes them
		switch {
		case strings.HasSuffix(name, "/") || entry.Mode().IsDir() || strings.HasPrefix(name, "__MACOSX/"):
			continue
		case !utf8.ValidString(name):
			return nil, fmt.Errorf("the name %.80q is not UTF-8: rename it", name)
		case !entry.Mode().IsRegular():
			return nil, fmt.Errorf("%.80q is a link or a device: include the file itself", name)
		case entry.UncompressedSize64 > room:
			return nil, fmt.Errorf("holds more than %d MiB", maxExtracted>>20)
		}
		room -= entry.UncompressedSize64
		content, err := extract(entry)
		if err != nil {
			return nil, fmt.Errorf("%.80q is damaged or encrypted: %w", name, err)
		}
		files = append(files, brig.File{Path: name, Bytes: content, Executable: entry.Mode()&0o100 != 0})
	}
	return files, nil
}

// extract fails if the entry is longer than it says.
func extract(entry *zip.File) ([]byte, error) {
	r, err := entry.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// script finds one of a multi-file program's two scripts, and undoes what a Windows editor adds to it.
func script(files []brig.File, step string) string {
	for _, name := range []string{step + ".sh", step} {
		if i := slices.IndexFunc(files, func(f brig.File) bool { return path.Clean(f.Path) == name }); i >= 0 {
			files[i].Bytes = bytes.ReplaceAll(bytes.TrimPrefix(files[i].Bytes, []byte("\xef\xbb\xbf")), []byte("\r\n"), []byte("\n"))
			return name
		}
	}
	return ""
}
