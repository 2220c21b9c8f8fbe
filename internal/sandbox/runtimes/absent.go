package runtimes

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Unready refuses a request, because of an error that names the fix.
func Unready(err error) error { return fault.Refuse(brig.ErrUnsupported, "%w", err) }

// An Absent stands for a provider on a system that cannot have it, and refuses everything.
type Absent struct {
	provider.Plain
	Provider, Needs string
}

func (a Absent) refusal() error { return fault.Refuse(brig.ErrUnsupported, "it needs %s", a.Needs) }

func (a Absent) Name() string                      { return a.Provider }
func (Absent) Capabilities() provider.Capabilities { return Everything }
func (Absent) Identity() string                    { return "" }
func (Absent) Close() error                        { return nil }

func (a Absent) Probe(context.Context) (provider.Evidence, error) {
	return provider.Evidence{}, a.refusal()
}

func (a Absent) Toolchain(context.Context, *language.Language) (*language.Toolchain, error) {
	return nil, a.refusal()
}

func (a Absent) Start(context.Context, provider.Spec) (provider.Box, error) { return nil, a.refusal() }
