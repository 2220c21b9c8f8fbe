package rootfs

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// edited has a secret wherever an administrator might put one, beside what the tools need.
var edited = map[string]string{
	"etc/services":                      "https\t\t443/tcp # CANARY\r\n",
	"etc/maven/settings.xml":            "<settings><server><password>CANARY</password></server></settings>",
	"etc/maven/settings-security.xml":   "CANARY",
	"etc/maven/m2.conf":                 "main is A\n# CANARY\nset repo.Password default CANARY",
	"etc/chromium.d/README":             "CANARY",
	"etc/chromium.d/apikeys":            "export GOOGLE_API_KEY=CANARY",
	"etc/php/8.2/cli/php.ini":           "\uFEFFmemory_limit = -1 ; CANARY\r\nmysqli.default_pw = CANARY\nsession.save_path = tcp://h?auth=CANARY",
	"etc/php/8.2/cli/conf.d/10-pdo.ini": "extension=pdo.so",
	"etc/php/8.2/cli/conf.d/20-apm.ini": "extension=apm.so\napm.license=CANARY\n",
	"etc/php/8.2/fpm/pool.d/www.conf":   "env[DB]=CANARY",
	"etc/fpc.cfg":                       "# CANARY\n#IFDEF cpu\n-Fu/usr/lib\n#ENDIF\n-dAPI_KEY:=CANARY",
	"etc/R/Renviron":                    "LD_LIBRARY_PATH=/usr/lib\nGITHUB_PAT=CANARY\nhttp_proxy=CANARY\nCRAN=https://u:CANARY@h",
	"etc/R/Renviron.site":               "DB=CANARY",
	"etc/mono/4.5/machine.config":       "<configSections>kept</configSections><appSettings>CANARY</appSettings><defaultProxy>CANARY</defaultProxy>",
	"etc/ssl/openssl.cnf":               "PIN = CANARY",
	"etc/ssl/certs/ca-certificates.crt": "CANARY",
	"etc/protocols":                     "CANARY 6", // made private below
	"etc/groovy/groovy-starter.conf":    "CANARY",   // its folder is
}

func TestSettingsKeepWhatToolsNeedAndNoSecret(t *testing.T) {
	host := fstest.MapFS{}
	for name, text := range edited {
		host[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	host["etc/protocols"].Mode, host["etc/groovy"] = 0o640, &fstest.MapFile{Mode: fs.ModeDir | 0o700}
	got := map[string]string{}
	for _, e := range settingsOf(host) {
		if got[e.Path] = e.Text; e.Source != "" || strings.Contains(fmt.Sprint(e), "CANARY") {
			t.Errorf("the sandbox sees %+v", e)
		}
	}
	for name, want := range map[string]string{
		"/etc/services": "https 443/tcp\n", "/etc/maven/m2.conf": "main is A\n", "/etc/php/8.2/cli/php.ini": "memory_limit = -1",
		"/etc/php/8.2/cli/conf.d/extensions.ini": "extension=pdo.so\nextension=apm.so\n", "/etc/fpc.cfg": "#IFDEF cpu\n-Fu/usr/lib\n#ENDIF\n",
		"/etc/R/Renviron": "LD_LIBRARY_PATH=/usr/lib\n", "/etc/mono/4.5/machine.config": "kept",
	} {
		if !strings.Contains(got[name], want) {
			t.Errorf("%s is %q, without %q", name, got[name], want)
		}
	}
}

func TestAnOperatorsMountReplacesTheStandIns(t *testing.T) {
	dir := t.TempDir()
	root := []Entry{{Path: dir + "/a", Text: "made up"}, {Path: dir + "-other", Text: "kept"}}
	got, err := With(root, []string{dir})
	if want := []Entry{root[1], {Path: dir, Source: dir, Dir: true}}; err != nil || !slices.Equal(got, want) || root[0].Text != "made up" {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzRewritesAddNoLines(f *testing.F) {
	for _, text := range edited {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, rewrite := range []func(string) string{withoutComments, withoutSecrets, phpSettings} {
			if got := rewrite(text); strings.Count(got, "\n") > strings.Count(text, "\n")+1 {
				t.Errorf("%q became %q", text, got)
			}
		}
		if got := monoMachine(text) + monoLibraries(text); strings.Count(got, "</configuration>") < 2 {
			t.Errorf("%q became %q", text, got)
		}
	})
}
