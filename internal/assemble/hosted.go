package assemble

import (
	"path"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/dockercloud"
	"github.com/brig-sandbox/brig/internal/provider/e2b"
	"github.com/brig-sandbox/brig/internal/provider/hosted"
	"github.com/brig-sandbox/brig/internal/units"
)

// hostedTable holds the keys that both services' tables have.
type hostedTable struct {
	APIURL      string      `toml:"api_url"`
	Guest       string      `toml:"guest"`
	Lifetime    units.Time  `toml:"lifetime"`
	DailyBudget *units.Time `toml:"daily_budget"`
}

var e2bKey = config.Declare[struct {
	hostedTable
	SandboxURL string `toml:"sandbox_url"`
	KeyEnv     string `toml:"api_key_env"`
	Template   string `toml:"template"`
}]("e2b")

var dockerCloudKey = config.Declare[struct {
	hostedTable
	HubURL   string `toml:"hub_url"`
	Username string `toml:"username"`
	TokenEnv string `toml:"token_env"`
	Image    string `toml:"image"`
}]("dockercloud")

func init() {
	factories["e2b"] = func(s Settings) (provider.Provider, error) {
		t := e2bKey.In(s.File)
		common, err := t.config(s, "e2b")
		return e2b.New(e2b.Config{Config: common, APIURL: t.APIURL, SandboxURL: t.SandboxURL, KeyEnv: t.KeyEnv, Template: t.Template}), err
	}
	factories["dockercloud"] = func(s Settings) (provider.Provider, error) {
		t := dockerCloudKey.In(s.File)
		common, err := t.config(s, "dockercloud")
		return dockercloud.New(dockercloud.Config{
			Config: common, APIURL: t.APIURL, HubURL: t.HubURL, Username: t.Username, TokenEnv: t.TokenEnv, Image: t.Image,
		}), err
	}
}

func (t hostedTable) config(s Settings, name string) (hosted.Config, error) {
	c := hosted.Config{Home: s.Home, Guest: t.Guest, Lifetime: t.Lifetime.Duration, DailyBudget: 24 * time.Hour}
	if t.DailyBudget != nil { // zero, for no spending, is a choice
		c.DailyBudget = t.DailyBudget.Duration
	}
	switch {
	case c.Guest != "" && !path.IsAbs(c.Guest):
		return c, fault.New(brig.ErrInvalidRequest, "%s: %s.guest must be an absolute path in the sandbox", s.File.Path, name)
	case c.Lifetime != 0 && c.Lifetime < time.Minute:
		return c, fault.New(brig.ErrInvalidRequest, "%s: %s.lifetime must be a minute or more", s.File.Path, name)
	}
	languages, err := Languages(s)
	if err == nil {
		c.Programs = languages.Programs()
	}
	return c, err
}
