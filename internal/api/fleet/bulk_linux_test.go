package fleet_test

import (
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

func TestLargeContentGrowsNeitherGatewayNorWorker(t *testing.T) {
	f := withJetStream(t)
	worker, gateway := f.worker(native), f.gateway("")
	daemontest.CheckBulk(t, f.client(gateway), gateway, worker)
}
