package assemble

import (
	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/language"
)

// Configured returns the providers that the file names.
func Configured(s Settings) []string { return providersKey.In(s.File) }

// Languages returns the languages that an engine with these settings would know.
func Languages(s Settings) (*language.Set, error) {
	return language.NewSet(languagesKey.In(s.File), s.Home)
}

// Floor returns the higher of the file's floor and the front end's.
func Floor(s Settings) (brig.Tier, error) {
	var c engine.Config
	if err := policy(s, &c); err != nil {
		return 0, fault.Before(err)
	}
	return c.MinTier, nil
}
