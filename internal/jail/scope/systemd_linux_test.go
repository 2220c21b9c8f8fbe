package scope

import (
	"slices"
	"testing"
)

func TestScopeStaysInItsSliceAndStopsWithItsService(t *testing.T) {
	const slice, user = "/user.slice/user-7.slice", "/user.slice/user-7.slice/user@7.service"
	for _, c := range []struct {
		uid                 int
		own, slice, service string
		left                []string
	}{
		{7, slice + "/session-3.scope", "", "", []string{slice + "/session-3.scope"}},
		{7, user + "/app.slice/app-term.slice/tab.scope", "app-term.slice", "", []string{user + "/app.slice/app-term.slice/tab.scope"}},
		{7, user + "/app.slice/_cpu.service", "app.slice", "cpu.service", []string{user + "/app.slice/_cpu.service"}},
		{7, "/system.slice/cron.service", "", "", []string{"/system.slice/cron.service", "/system.slice"}},
		{0, "/system.slice/cron.service", "system.slice", "cron.service", []string{"/system.slice/cron.service"}},
		{0, user + "/tab.scope", "user-7.slice", "user@7.service", []string{user + "/tab.scope", user}},
		{0, "/init.scope", "", "", []string{"/init.scope"}},
	} {
		m, ok := managerFor(c.uid, c.own)
		if left := m.left(c.own); !ok || m.slice != c.slice || m.service != c.service || !slices.Equal(left, c.left) {
			t.Errorf("uid %d in %s: %+v, %t, leaving %q", c.uid, c.own, m, ok, left)
		}
	}
	for _, own := range []string{"", "/", "/docker/0123"} {
		if m, ok := managerFor(0, own); ok {
			t.Errorf("%q is not systemd's, and got %+v", own, m)
		}
	}
}
