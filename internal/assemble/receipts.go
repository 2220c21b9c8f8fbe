package assemble

import (
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/keys"
)

type receiptsTable struct {
	Key string `toml:"key"`
	Log string `toml:"log"`
}

var receiptsKey = config.Declare[receiptsTable]("receipts")

func init() {
	features = append(features, func(s Settings, c *engine.Config) error {
		var store *keys.Store
		if !s.InProcess {
			store = new(KeyStore(s))
		}
		c.Receipts = engine.NewReceipts(store, s.File.Resolve(receiptsKey.In(s.File).Log))
		return nil
	})
}

// KeyStore returns where the signing key is kept.
func KeyStore(s Settings) keys.Store {
	return keys.Store{Home: s.Home, File: s.File.Resolve(receiptsKey.In(s.File).Key)}
}
