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
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/egress/broker"
)

type table config.Grant

// Load checks every grant in a file. Its error gives the line at fault.
func Load(f *config.File) (broker.Set, error) {
	var set broker.Set
	tables := f.Grants
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		d, err := table(tables[name]).definition(name, f)
		if err == nil {
			err = set.Add(d)
		}
		if err != nil {
			key := []string{"grants", name}
			if m, ok := errors.AsType[*broker.Mistake](err); ok {
				key = append(key, m.Key...)
			}
			return broker.Set{}, fault.Refuse(brig.ErrInvalidRequest, "%s:%d: grant %q: %w", f.Path, f.Line(key...), name, err)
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
		d.Credential, err = credentialTable(*t.Credential).credential(d, f)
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
