package meter

import "time"

// A Gauge is a Meter that can be watched for limits.
type Gauge interface {
	Meter
	// Pace is the least time to leave between two readings, for a meter whose readings cross a network.
	Pace() time.Duration
	// Inspect looks at what is too dear for every reading. A watch calls it now and then, and before its last.
	Inspect(final bool)
}

// Near is embedded in a Gauge whose readings are cheap and whole.
type Near struct{}

func (Near) Pace() time.Duration { return 0 }
func (Near) Inspect(bool)        {}
