package conformance

import "github.com/brig-sandbox/brig"

// A Need is a set of capabilities.
type Need uint

// The capabilities, as in provider.Capabilities. Every provider runs JavaScript.
const (
	Commands Need = 1 << iota
	Linux         // with Python and Bash
	Sessions
	Grants

	everything = Commands | Linux | Sessions | Grants
)

// golden pins what each provider can carry, and its usual tier.
var golden = map[string]struct {
	tier brig.Tier
	has  Need
}{
	"quickjs":     {brig.TierProcess, Sessions | Grants},
	"wasm":        {brig.TierProcess, Commands | Sessions | Grants},
	"native":      {brig.TierContainer, everything},
	"docker":      {brig.TierContainer, everything},
	"gvisor":      {brig.TierKernel, everything},
	"qemu":        {brig.TierContainer, everything}, // under emulation
	"e2b":         {brig.TierVM, everything},
	"dockercloud": {brig.TierVM, everything},
}

// Has reports whether the provider has all of the capabilities.
func (t *T) Has(needs Need) bool { return needs&^t.has == 0 }

const unusedGrant = `
[grants.unused]
base_url = "http://127.0.0.1:1"
routes = ["GET /"]
callers = ["*"]
`

func (t *T) wantUnsupported(absent Need) {
	t.Helper()
	if absent&Commands != 0 {
		t.Refused(brig.Request{Argv: []string{"true"}}, brig.ErrUnsupported)
	}
	if absent&Linux != 0 {
		t.Refused(Bash("true"), brig.ErrUnsupported)
	}
	if absent&Sessions != 0 {
		_, err := t.Runner.OpenSession(t.Ctx(), brig.SessionRequest{})
		t.WantRefusal(err, brig.ErrUnsupported)
	}
	if absent&Grants != 0 {
		req := JavaScript("0")
		req.Grants = []string{"unused"}
		t.With(unusedGrant).Refused(req, brig.ErrUnsupported)
	}
}
