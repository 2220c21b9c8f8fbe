package assemble

import (
	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/language"
)

// Routing returns what a gateway needs of the operator's policy. It loads no key, grant or provider.
func Routing(s Settings) (floor brig.Tier, languages *language.Set, err error) {
	var c engine.Config
	err = policy(s, &c)
	return c.MinTier, c.Languages, err
}
