package e2b

import (
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/sandbox/hosted"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Kind describes the provider.
var Kind = hosted.KindOf("e2b", func(f *config.File) config.Hosted { return f.E2B.Hosted }, func(f *config.File, c hosted.Config) provider.Provider {
	t := f.E2B
	return New(Config{Config: c, APIURL: t.APIURL, SandboxURL: t.SandboxURL, KeyEnv: t.KeyEnv, Template: t.Template})
})
