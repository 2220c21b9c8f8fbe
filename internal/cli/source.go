package cli

import (
	"io"
	"os"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/bom"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/setup"
)

const maxSourceBytes = 16 << 20

// readSource reads a program from a file, or from stdin if the name is "-". The language is the one
// that is named, or else the one that the file's extension stands for.
func (a *app) readSource(name, named string) (language, code string, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return "", "", fault.Refuse(brig.ErrInvalidRequest, "reading the program: %w", err)
		}
		defer file.Close()
	}
	if language = named; language == "" {
		if language, err = a.languageOf(name); err != nil {
			return "", "", fault.Before(err)
		}
	}
	text, err := io.ReadAll(io.LimitReader(bom.NewReader(file), maxSourceBytes+1))
	switch {
	case err != nil:
		return "", "", fault.Refuse(brig.ErrInvalidRequest, "reading the program: %w", err)
	case len(text) > maxSourceBytes:
		return "", "", fault.Refuse(brig.ErrTooLarge, "%s is larger than the %s that a program may have: keep data in a file of its own",
			name, units.Size(maxSourceBytes))
	case !utf8.Valid(text):
		return "", "", fault.Refuse(brig.ErrInvalidRequest, "%s is not UTF-8 text: save it as UTF-8", name)
	}
	return language, string(text), nil
}

func (a *app) languageOf(name string) (string, error) {
	if a.languages == nil {
		s, err := a.settings()
		if err != nil {
			return "", err
		}
		if a.languages, err = setup.Languages(s); err != nil {
			return "", err
		}
	}
	l, err := a.languages.ForFile(name)
	if err != nil {
		return "", err
	}
	return l.Name, nil
}
