package language_test

import (
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestTheHostsToolsFindTheirSettings(t *testing.T) {
	for tool, c := range map[string]struct{ pkg, script, want string }{
		"getent":   {"netbase", "getent services https && getent protocols tcp", "443/tcp"},
		"mktemp":   {"coreutils", "mktemp -p /var/tmp", "/var/tmp/"},
		"lscpu":    {"util-linux", "lscpu", "On-line CPU"},
		"chromium": {"chromium", "chromium --version", "Chromium "},
		"mvn":      {"maven", "mvn -v", "Apache Maven"},
		"php":      {"php-cli", `php -r 'var_dump(ctype_digit("1"));'`, "bool(true)"},
		"fpc":      {"fp-compiler", "echo 'uses math; begin write(max(6, 42), #33) end.' > a.pas && fpc a.pas && ./a", "42!"},
		"mcs":      {"mono-mcs", `echo 'class A { static void Main() { System.Console.Write(6 * 7); } }' > a.cs && mcs a.cs && mono a.exe`, "42"},
	} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, tool, "apt install "+c.pkg)
			native(t, "")(conformance.Bash(c.script), brig.OK, c.want)
		})
	}
}
