package brig

import (
	"fmt"
	"slices"
	"strings"
)

// A Tier is the strength of a wall. Compare tiers with < and >.
// As a floor, the zero Tier accepts any wall.
type Tier int

// The tiers, weakest first.
const (
	TierNone      Tier = iota
	TierProcess        // a language engine with no host API
	TierContainer      // namespaces, cgroups and seccomp, on the host's kernel
	TierKernel         // a kernel of its own, in user space
	TierVM             // hardware virtualisation
)

var tierNames = []string{"none", "process", "container", "kernel", "vm"}

// String returns the tier's name, such as "container".
func (t Tier) String() string {
	if t < TierNone || t > TierVM {
		return fmt.Sprintf("Tier(%d)", int(t))
	}
	return tierNames[t]
}

// MarshalText returns the tier's name.
func (t Tier) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a tier's name in any letter case. An unknown name is an error, never a weaker floor.
func (t *Tier) UnmarshalText(text []byte) error {
	i := slices.Index(tierNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("unknown tier %q: use process, container, kernel or vm", text)
	}
	*t = Tier(i)
	return nil
}
