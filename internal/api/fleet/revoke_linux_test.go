package fleet_test

import (
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

func TestRevokingAtAGatewayEndsSessionsOnItsWorkers(t *testing.T) {
	f := start(t, "")
	worker, gateway := f.worker(native), f.gateway("")
	session, err := f.client(gateway).OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	reaches(t, worker, "brig_sessions_active 1")
	token, err := gateway.AddToken(daemontest.Caller)
	check(t, err)
	successor, err := gateway.Client(client.WithToken(token), client.WithPublicKey(f.Keys))
	check(t, err)
	_, err = successor.Session(t.Context(), session.ID(), "")
	wantError(t, err, brig.ErrNotFound, "session", true)
	reaches(t, worker, "brig_sessions_active 0")
}
