package engine

import (
	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/store/usage"
)

// checkQuotas refuses to start code for a caller that has no CPU time left, or no traffic where it asks for a way out.
func checkQuotas(account *usage.Account, grants, networks []string) error {
	err := account.CheckCPU()
	if err == nil && len(grants)+len(networks) > 0 {
		_, err = account.TakeTraffic(0)
	}
	return err
}

func roomFor(limits brig.Limits) usage.Room {
	return usage.Room{Memory: limits.MemoryBytes, Disk: limits.DiskBytes}
}

func (j *job) claim() usage.Claim {
	c := usage.Claim{Room: roomFor(j.limits)}
	if pair := j.req.Live.Peer.Pair; pair != nil {
		c.Pair, c.Memory, c.Disk = pair, max(c.Memory, pair.Memory()), 2*c.Disk
	}
	return c
}

func (s *session) claim() usage.Claim { return usage.Claim{Room: roomFor(s.limits), Lasting: true} }

// chargeTraffic comes before the box starts.
func chargeTraffic(account *usage.Account, grants *boxGrants, networks *boxNetworks) {
	if grants.box != nil {
		grants.box.Traffic = account.TakeTraffic
	}
	if networks.box != nil {
		networks.box.Traffic = account.TakeTraffic
	}
}
