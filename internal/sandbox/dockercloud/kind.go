package dockercloud

import (
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/sandbox/hosted"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Kind describes the provider.
var Kind = hosted.KindOf("dockercloud", func(f *config.File) config.Hosted { return f.DockerCloud.Hosted }, func(f *config.File, c hosted.Config) provider.Provider {
	t := f.DockerCloud
	return New(Config{Config: c, APIURL: t.APIURL, HubURL: t.HubURL, Username: t.Username, TokenEnv: t.TokenEnv, Image: t.Image})
})
