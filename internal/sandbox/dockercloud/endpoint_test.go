package dockercloud

import "testing"

// No connection is made: open only reads the settings.
func TestOnlyDockersOwnAddressCountsAsTheVendors(t *testing.T) {
	t.Setenv("DOCKER_API_PAT", "unused")
	for api, want := range map[string]bool{"": true, vendorAPI + "/": true, vendorAPI + "2": false, "http://127.0.0.1:1": false} {
		s, err := Config{Username: "u", APIURL: api, HubURL: "http://127.0.0.1:1"}.open(nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, vendors := s.Endpoint(); vendors != want {
			t.Errorf("%q gave %t", api, vendors)
		}
	}
	if _, err := (Config{Username: "u", APIURL: "http://127.0.0.1:1"}).open(nil); err == nil {
		t.Error("another service would have been sent a token from Docker Hub")
	}
}
