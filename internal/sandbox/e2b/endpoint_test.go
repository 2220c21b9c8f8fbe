package e2b

import "testing"

// No connection is made: open only reads the settings.
func TestOnlyE2BsOwnAddressesCountAsTheVendors(t *testing.T) {
	for _, c := range []struct {
		config          Config
		variable, value string
		vendors         bool
		sandboxURL      string
	}{
		{vendors: true},
		{config: Config{APIURL: vendorAPI + "/"}, vendors: true},
		{config: Config{APIURL: vendorAPI + ".example"}, sandboxURL: vendorAPI + ".example"},
		{config: Config{SandboxURL: "http://127.0.0.1:1"}, sandboxURL: "http://127.0.0.1:1"},
		{variable: "E2B_API_URL", value: "http://localhost:1", sandboxURL: "http://localhost:1"},
		{variable: "E2B_DOMAIN", value: "example.test"},
		{config: Config{APIURL: "https://api.example.test"}, variable: "E2B_DOMAIN", value: "example.test"},
	} {
		for _, name := range []string{"E2B_API_URL", "E2B_SANDBOX_URL", "E2B_DOMAIN"} {
			t.Setenv(name, map[string]string{c.variable: c.value}[name])
		}
		t.Setenv("E2B_API_KEY", "unused")
		s, err := c.config.open(nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, vendors := s.Endpoint(); vendors != c.vendors || s.sandboxURL != c.sandboxURL {
			t.Errorf("%+v gave %t and %q", c, vendors, s.sandboxURL)
		}
	}
}
