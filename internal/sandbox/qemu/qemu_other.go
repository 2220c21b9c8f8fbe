//go:build !linux || !amd64

package qemu

import (
	"context"
	"errors"
	"io"

	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

const needs = "Linux on amd64"

// New returns the provider.
func New(Config) provider.Provider { return runtimes.Absent{Provider: name, Needs: needs} }

// Setup fails.
func Setup(context.Context, Config, []*language.Language, io.Writer) error {
	return errors.New("qemu needs " + needs)
}
