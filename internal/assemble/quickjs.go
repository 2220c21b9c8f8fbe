package assemble

import (
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/quickjs"
)

func init() {
	factories["quickjs"] = func(Settings) (provider.Provider, error) { return quickjs.Provider{}, nil }
}
