package mirror

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// Real clients are asked for their settings. No index is.
func TestTheHostsClientsNameTheirIndexesAndCredentials(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"pip.conf":         "[global]\nindex-url = https://u:p%40@a.invalid/simple\nextra-index-url =\n  https://b.invalid/x\n  https://c.invalid/y\n",
		"netrc":            "# machine c.invalid login no password no\nmachine b.invalid\r\n  login v password q",
		"npmrc":            "\ufeffregistry=https://a.invalid/npm/\r\n@own:registry = https://b.invalid/own\r\n//a.invalid/:_authToken=${A_TOKEN}\r\n//b.invalid/ow:_authToken=no",
		"config.toml":      "source.crates-io.replace-with = 'own'\nregistries.own.index = 'sparse+https://a.invalid/crates/'\n",
		"credentials.toml": "registries.own.token = 'Bearer c'",
		"sources.list":     "deb http://a.invalid/debian one main contrib\n",
		"apt.conf":         `Dir::Etc "` + dir + `";`,
		".npmrc":           "registry=https://project.invalid/",
		"package.json":     "{}",
	} {
		testenv.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PIP_") || strings.HasPrefix(strings.ToLower(name), "npm_config_") {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"PIP_CONFIG_FILE": dir + "/pip.conf", "NETRC": dir + "/netrc", "npm_config_userconfig": dir + "/npmrc", "A_TOKEN": "t",
		"GOPROXY": "b.invalid/go|https://a.invalid,direct,https://c.invalid", "CARGO_HOME": dir, "APT_CONFIG": dir + "/apt.conf",
	} {
		t.Setenv(name, value)
	}
	t.Chdir(dir)
	for ecosystem, want := range map[string]string{
		"pypi":   "https://b.invalid/x/ " + basic("v", "q") + " https://c.invalid/y/ https://a.invalid/simple/ " + basic("u", "p@"),
		"npm":    "@own https://b.invalid/own/ https://a.invalid/npm/ Bearer t",
		"go":     "https://b.invalid/go/ " + basic("v", "q") + " https://a.invalid/",
		"crates": "https://a.invalid/crates/ Bearer c",
		"apt":    "one http://a.invalid/debian/",
	} {
		var got []string
		for _, s := range discover(t.Context(), ecosystem) {
			got = append(got, strings.Fields(s.scope+" "+s.url.String()+" "+s.authorization)...)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", ecosystem, got, want)
		}
	}
}

func TestCargoTellsItsDefaultIndex(t *testing.T) {
	testenv.Tool(t, "cargo", "install Rust with rustup")
	if address := cargoDefaultIndex(t.Context()); len(usable(address)) != 1 {
		t.Errorf("got %q", address)
	}
}

func TestASandboxFollowsTheHostsChecksumSettingsButLearnsNoAddress(t *testing.T) {
	file := filepath.Join(t.TempDir(), "env")
	testenv.Check(t, os.WriteFile(file, []byte("GOSUMDB=off\r\nGOPRIVATE=a.invalid/*"), 0o600))
	for name, value := range map[string]string{"GOENV": file, "GOSUMDB": "db.invalid+key https://u:p@b.invalid", "GONOSUMDB": "", "GOPRIVATE": ""} {
		t.Setenv(name, value)
	}
	env, _, _ := new(Mirror).Clients(func(string) string { return "" })
	if env["GOSUMDB"] != "db.invalid+key" || env["GONOSUMDB"] != "a.invalid/*" {
		t.Errorf("got %v", env)
	}
	if own := hostSumDB(t.Context(), "db.invalid"); len(own) != 1 || own[0].url.Host != "b.invalid" || hostSumDB(t.Context(), "c.invalid") != nil {
		t.Errorf("got %v, or an address for another database", own)
	}
}
