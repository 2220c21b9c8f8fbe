package grantfile

import (
	"errors"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/egress/broker"
)

const (
	head = "[grants.crm]\nbase_url = 'https://crm.test'\n"
	good = head + "routes = ['GET /a']\n"
	cred = good + "[grants.crm.credential]\n"
)

func load(name, text string) (broker.Set, error) {
	f, err := config.Parse(name, []byte(text))
	if err != nil {
		return broker.Set{}, err
	}
	return Load(f)
}

var mistakes = map[string]string{
	head:                 `:1: grant "crm": it has no routes`,
	head + "routes = []": `:3: grant "crm": it has no routes`,
	head + "routes = [\n'GET /a', # 'GET /b/../c'\n'GET /b/../c']": `:5: grant "crm": route "GET /b/../c": it can match nothing`,
	head + "routes = ['/a']":             `:3: grant "crm": route "/a": write a method and a path`,
	head + "routes = ['CONNECT /a']":     `:3: grant "crm": route "CONNECT /a": the method must be`,
	head + "routes = ['GET a']":          `:3: grant "crm": route "GET a": it can match nothing`,
	head + "routes = ['GET /**/a']":      `:3: grant "crm": route "GET /**/a": ** must be the last`,
	head + "routes = ['GET /a/:id']":     `:3: grant "crm": route "GET /a/:id": ":id" would match only itself`,
	head + "routes = ['GET /a?b=*']":     `:3: grant "crm": route "GET /a?b=*": the value of "b"`,
	good + "callers = []":                `:4: grant "crm": callers matches nobody`,
	good + "query = ['_method']":         `:4: grant "crm": the query key "_method"`,
	good + "headers = ['COOKIE']":        `:4: grant "crm": the header COOKIE carries an identity`,
	good + "headers = ['X_Real_IP']":     `:4: grant "crm": the header X_Real_IP tells`,
	good + "max_calls = 0":               `:4: grant "crm": max_calls must be above zero`,
	good + "ca_file = 'absent.pem'":      `:4: grant "crm": ca_file: `,
	good + "rutes = 1":                   `:4: unknown key "grants.crm.rutes"`,
	cred + "type = 'magic'":              `:5: grant "crm": the credential's type is "magic"`,
	cred + "type = 'jwt'":                `:4: grant "crm": the credential needs one of secret_env`,
	cred + "type = 'bearer'\nttl = '5s'": `:6: grant "crm": a credential of type bearer has no ttl`,

	cred + "type = 'jwt'\nsecret_env = 'K'\nalgorithm = 'none'":                                      `:7: grant "crm": the algorithm is "none"`,
	cred + "type = 'oauth2'\nsecret_env = 'K'\ntoken_url = 'http://id.test'":                         `:7: grant "crm": token_url would cross`,
	good + "headers = ['x-key']\ncredential = {type = 'header', header = 'X-Key', secret_env = 'K'}": `:4: grant "crm": the grant sets x-key itself`,
	"\n[grants]\ncrm.routes = ['GET /']\ncrm.base_url = 'crm.test'":                                  `:4: grant "crm": base_url is not an HTTP address`,
	"\n[grants]\ncrm = {routes = ['GET /'], base_url = 'http://crm.test'}":                           `:3: grant "crm": base_url would cross`,
	"[grants.crm]\nbase_url = 'https://me:hunter2@crm.test'":                                         `:2: grant "crm": base_url holds a user name`,
	"\n[grants.'a b']": `:2: grant "a b": a grant's name has`,
	strings.Replace(good, "crm", "CRM", 1) + good: `:4: grant "crm": it would share BRIG_GRANT_CRM_URL`,
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	if _, err := load("c.toml", cred+"type = 'JWT'\nsecret_env = 'UNSET_UNTIL_A_RUN'"); err != nil {
		t.Fatal(err)
	}
	for text, want := range mistakes {
		for _, text := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
			_, err := load("c.toml", text)
			if !errors.Is(err, brig.ErrInvalidRequest) || !strings.Contains(err.Error(), "c.toml"+want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q:\n got %v\nwant %s", text, err, want)
			}
		}
	}
}

func FuzzLineOf(f *testing.F) {
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if line := (&config.File{Text: []byte(text)}).Line("grants", "crm", "routes", "0"); line < 1 || line > 1+strings.Count(text, "\n") {
			t.Errorf("line %d", line)
		}
	})
}
