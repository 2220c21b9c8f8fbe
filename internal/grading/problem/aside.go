package problem

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// SetAside moves a caller's problems out of its reach, and returns where they are, or "" if it had none.
func (s *Store) SetAside(caller string) (string, error) {
	aside := filepath.Join(s.Dir, fmt.Sprintf("revoked-%s-%d", caller, time.Now().UnixNano()))
	if err := os.Rename(s.dir(caller), aside); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return aside, nil
}
