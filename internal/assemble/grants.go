package assemble

import (
	"github.com/brig-sandbox/brig/internal/broker/grantfile"
	"github.com/brig-sandbox/brig/internal/engine"
)

func init() {
	features = append(features, func(s Settings, c *engine.Config) (err error) {
		c.Grants, err = grantfile.Load(s.File)
		return err
	})
}
