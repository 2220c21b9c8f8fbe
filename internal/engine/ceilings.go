package engine

import "github.com/brig-sandbox/brig"

// Ceilings returns the highest limits that a request may ask for. Unlike Info, it probes no provider.
func (e *Engine) Ceilings() brig.Limits { return e.config.Ceilings }
