package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheLessonsHaveTodaysPlayer(t *testing.T) {
	t.Chdir("../..")
	for name, want := range player() {
		got, err := os.ReadFile(filepath.Join("site", "recorded", name))
		if err != nil || strings.ReplaceAll(string(got), "\r", "") != header+string(want) {
			t.Errorf("%s is out of date (%v): go run ./site/record", name, err)
		}
	}
}
