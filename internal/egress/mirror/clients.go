package mirror

import (
	"cmp"
	"fmt"
	"strings"
)

const (
	// programs is where every client installs them. It is pip's own choice where the root is read-only.
	programs = "/tmp/.local/bin"
	// patience is a client's timeout in seconds. It hears nothing until the mirror has checked the whole file.
	patience = "3600"
)

// Clients returns what makes the ordinary commands in a sandbox use the mirror: variables, files by their absolute
// paths, and directories to append to PATH. url gives the address at whose root an ecosystem is served.
func (m *Mirror) Clients(url func(ecosystem string) string) (env, files map[string]string, path []string) {
	env = map[string]string{
		"PIP_INDEX_URL":                 url("pypi") + "/simple/",
		"PIP_BREAK_SYSTEM_PACKAGES":     "1",
		"PIP_DISABLE_PIP_VERSION_CHECK": "1",
		"PIP_NO_CACHE_DIR":              "1",
		"PIP_ROOT_USER_ACTION":          "ignore",
		"PIP_RETRIES":                   "0",
		"PIP_DEFAULT_TIMEOUT":           patience,

		"UV_DEFAULT_INDEX":         url("pypi") + "/simple/",
		"UV_BREAK_SYSTEM_PACKAGES": "1",
		"UV_PYTHON_DOWNLOADS":      "never",
		"UV_LINK_MODE":             "copy", // its cache is on another disk than /box
		"UV_TOOL_BIN_DIR":          programs,
		"UV_HTTP_TIMEOUT":          patience,

		"npm_config_registry":        url("npm") + "/",
		"npm_config_prefix":          "/tmp/.local",
		"npm_config_audit":           "false",
		"npm_config_fund":            "false",
		"npm_config_update_notifier": "false",
		"npm_config_fetch_retries":   "0",
		"npm_config_fetch_timeout":   patience + "000",
		// A lock file from another registry works here, and one written here works with any registry.
		"npm_config_replace_registry_host":           "always",
		"npm_config_omit_lockfile_registry_resolved": "true",

		"GOPROXY": url("go"),
		"GOBIN":   programs,

		"CARGO_HOME":         "/tmp/.cargo",
		"CARGO_INSTALL_ROOT": "/tmp/.local",

		"APT_CONFIG": "/tmp/.brig/apt.conf",
	}
	// Go checks modules as it would on the host, but reaches the database through the mirror.
	if words := strings.Fields(goSetting("GOSUMDB")); len(words) > 0 {
		env["GOSUMDB"] = words[0]
	}
	if private := cmp.Or(goSetting("GONOSUMDB"), goSetting("GOPRIVATE")); private != "" {
		env["GONOSUMDB"] = private
	}
	if m.offline {
		env["GOSUMDB"] = "off" // the proof for two cached modules may need records that neither needed alone
	}
	files = map[string]string{
		// A replaced source keeps its own name in Cargo.lock.
		"/tmp/.cargo/config.toml": fmt.Sprintf(cargoConfig, url("crates"), patience),
		"/tmp/.brig/apt.conf":     fmt.Sprintf(aptConfig, url("apt"), patience),
	}
	// Python looks in the user's directory only if it existed at the start, and a script may call pip and then import.
	for minor := 9; minor <= 15; minor++ {
		files[fmt.Sprintf("/tmp/.local/lib/python3.%d/site-packages/.keep", minor)] = ""
	}
	return env, files, []string{programs}
}

const cargoConfig = `[source.crates-io]
replace-with = "brig"

[registries.brig]
index = "sparse+%s/index/"

[net]
retry = 0

[http]
timeout = %s
`

const aptConfig = `Acquire::http::Proxy "%s";
Acquire::http::Timeout "%s";
Acquire::Retries "0";
Acquire::PDiffs "false";
Acquire::Languages "none";
APT::Sandbox::User "root";
Dpkg::Use-Pty "false";
`
