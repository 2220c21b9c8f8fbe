// Package grantfile reads the configuration file's [grants.NAME] tables.
package grantfile

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/broker"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/units"
)

var grantsKey = config.Declare[map[string]table]("grants")

type table struct {
	Description      string            `toml:"description"`
	BaseURL          string            `toml:"base_url"`
	AllowHTTP        bool              `toml:"allow_http"`
	CAFile           string            `toml:"ca_file"`
	Callers          []string          `toml:"callers"`
	Routes           []string          `toml:"routes"`
	AllowInWildcards string            `toml:"allow_in_wildcards"`
	Query            []string          `toml:"query"`
	Headers          []string          `toml:"headers"`
	ReplyHeaders     []string          `toml:"reply_headers"`
	SetHeaders       map[string]string `toml:"set_headers"`
	MaxCalls         *int              `toml:"max_calls"`
	MaxConcurrent    *int              `toml:"max_concurrent"`
	MaxRequest       *units.Size       `toml:"max_request"`
	MaxReply         *units.Size       `toml:"max_reply"`
	MaxTotal         *units.Size       `toml:"max_total"`
	Timeout          units.Time        `toml:"timeout"`
	Credential       *credentialTable  `toml:"credential"`
}

// Load checks every grant in a file. Its error gives the line at fault.
func Load(f *config.File) (broker.Set, error) {
	var set broker.Set
	tables := grantsKey.In(f)
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		d, err := tables[name].definition(name, f)
		if err == nil {
			err = set.Add(d)
		}
		if err != nil {
			key := []string{"grants", name}
			if m, ok := errors.AsType[*broker.Mistake](err); ok {
				key = append(key, m.Key...)
			}
			return broker.Set{}, fault.Refuse(brig.ErrInvalidRequest, "%s:%d: grant %q: %w", f.Path, lineOf(f.Text, key), name, err)
		}
	}
	return set, nil
}

func mistake(key, format string, args ...any) error {
	return &broker.Mistake{Key: strings.Split(key, "."), Err: fmt.Errorf(format, args...)}
}

func (t table) definition(name string, f *config.File) (d broker.Definition, err error) {
	d = broker.Definition{
		Name: name, Description: t.Description, BaseURL: t.BaseURL, AllowHTTP: t.AllowHTTP, Callers: t.Callers,
		Routes: t.Routes, AllowInWildcards: t.AllowInWildcards, Query: t.Query,
		Headers: t.Headers, ReplyHeaders: t.ReplyHeaders, SetHeaders: t.SetHeaders,
		Budget: broker.Budget{
			Calls: budget("max_calls", t.MaxCalls, &err), Concurrent: budget("max_concurrent", t.MaxConcurrent, &err),
			RequestBytes: int64(budget("max_request", t.MaxRequest, &err)), ReplyBytes: int64(budget("max_reply", t.MaxReply, &err)),
			TotalBytes: int64(budget("max_total", t.MaxTotal, &err)), Timeout: t.Timeout.Duration,
		},
	}
	if err != nil {
		return d, err
	}
	if t.CAFile != "" {
		pem, err := os.ReadFile(f.Resolve(t.CAFile))
		if err != nil {
			return d, mistake("ca_file", "ca_file: %w", err)
		}
		if d.RootCAs = x509.NewCertPool(); !d.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
			return d, mistake("ca_file", "ca_file holds no certificate in PEM")
		}
	}
	if t.Credential != nil {
		d.Credential, err = t.Credential.credential(d, f)
	}
	return d, err
}

// budget refuses a written zero, which could be meant as "none" or as "no limit".
func budget[T int | units.Size](key string, written *T, err *error) T {
	if written == nil {
		return 0
	}
	if *written <= 0 {
		*err = mistake(key, "%s must be above zero: leave it out for the default", key)
	}
	return *written
}
