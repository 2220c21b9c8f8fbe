package problem

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/base/units"
)

var (
	bareNumber  = lazy.Regexp(`^\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	spokenUnits = lazy.Regexp(`(?i)\s*(m)?(?:illi)?s(?:ec(?:ond)?s?)?$`)
)

// A timeLimit is a time as a problem states it: 2, "2s" or "2 seconds".
type timeLimit struct{ time.Duration }

func (t *timeLimit) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	if bareNumber().MatchString(s) {
		n, _ := strconv.ParseFloat(s, 64)
		s = strconv.FormatFloat(n, 'f', 9, 64) + "s"
	}
	var parsed units.Time
	if parsed.Set(spokenUnits().ReplaceAllString(s, "${1}s")) != nil {
		return fmt.Errorf("%.40q is not a time: write seconds, as in 2 or 1.5, or give the unit, as in 500ms", text)
	}
	t.Duration = parsed.Duration
	return nil
}

func (t *timeLimit) UnmarshalYAML(node *yaml.Node) error { return scalar(node, t.UnmarshalText) }

// A memoryLimit is a size as a problem states it: "256MiB", or a number of MiB. No machine has a million of
// those and no program runs in a million bytes, so a number that large counts bytes.
type memoryLimit struct{ bytes int64 }

func (m *memoryLimit) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	if n, err := strconv.ParseFloat(s, 64); err == nil && bareNumber().MatchString(s) && n < 1e6 {
		m.bytes = int64(n * (1 << 20))
		return nil
	}
	return (*units.Size)(&m.bytes).Set(s)
}

func (m *memoryLimit) UnmarshalYAML(node *yaml.Node) error { return scalar(node, m.UnmarshalText) }

func scalar(node *yaml.Node, parse func([]byte) error) error {
	if err := parse([]byte(node.Value)); err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	return nil
}
