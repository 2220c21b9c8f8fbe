//go:build !windows

package spool

import "os"

func createUnnamed(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, "brig-spool-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
