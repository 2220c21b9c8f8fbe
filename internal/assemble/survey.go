package assemble

import "github.com/brig-sandbox/brig/internal/language"

// Configured returns the providers that the file names.
func Configured(s Settings) []string { return providersKey.In(s.File) }

// Languages returns the languages that an engine with these settings would know.
func Languages(s Settings) (*language.Set, error) {
	return language.NewSet(languagesKey.In(s.File), s.Home)
}
