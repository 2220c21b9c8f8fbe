package mirror

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// discover returns the indexes that the host's own client uses, with its credentials for them.
func discover(ctx context.Context, ecosystem string) []source {
	switch ecosystem {
	case "pypi":
		return pipSources(ctx)
	case "npm":
		return npmSources(ctx)
	case "go":
		return goSources(ctx)
	case "crates":
		return cargoSources(ctx)
	}
	return aptSources(ctx)
}

// run returns what a program of the host prints. It runs in the root directory, so that the settings of a
// project, which untrusted code may have written, do not count.
func run(ctx context.Context, env []string, program string, args ...string) (stdout, stderr string) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var out, complaint strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay, cmd.Stdout, cmd.Stderr = string(filepath.Separator), time.Second, &out, &complaint
	cmd.Env = append(cmd.Environ(), env...)
	if cmd.Run() != nil {
		out.Reset()
	}
	return strings.ReplaceAll(out.String(), "\r", ""), complaint.String()
}

// ask returns a program's output, or nothing if it fails.
func ask(ctx context.Context, env []string, program string, args ...string) string {
	out, _ := run(ctx, env, program, args...)
	return out
}

// usable leaves out what is no web address, such as a directory or Go's "direct".
func usable(addresses ...string) (sources []source) {
	for _, address := range addresses {
		if s, err := parseSource(address); err == nil {
			sources = append(sources, s)
		}
	}
	return sources
}

var pipDefault = lazy.Regexp(`(?s)--index-url <url>.*?\(default:?\s+(http[^\s)]+)\)`)

func pipSources(ctx context.Context) []source {
	for _, pip := range [][]string{{"pip3"}, {"pip"}, {"python3", "-m", "pip"}} {
		askPip := func(args ...string) string {
			return ask(ctx, []string{"COLUMNS=1000"}, pip[0], append(pip[1:], args...)...)
		}
		// Only the help has the default, and only the settings have the password.
		help := make(chan string, 1)
		go func() { help <- askPip("install", "--help") }()
		settings := askPip("config", "list")
		m := pipDefault().FindStringSubmatch(<-help)
		if ctx.Err() != nil {
			return nil // half an answer would name the default in place of the host's choice
		}
		address := pipSetting(settings, "index-url")
		if address == "" && m != nil {
			address = m[1]
		}
		if address != "" {
			// The extra indexes come first, as in uv: they are the ones with private packages, as a rule.
			return withNetrc(usable(append(strings.Fields(pipSetting(settings, "extra-index-url")), address)...), netrcFile())
		}
	}
	return withNetrc(usable(os.Getenv("UV_DEFAULT_INDEX"), os.Getenv("UV_INDEX_URL")), netrcFile())
}

// pipSetting reads the output of "pip config list".
func pipSetting(settings, name string) string {
	for _, section := range []string{":env:", "install", "global"} {
		for line := range strings.Lines(settings) {
			if value, ok := strings.CutPrefix(line, section+"."+name+"="); ok {
				return strings.TrimSpace(strings.ReplaceAll(strings.Trim(value, "'\"\n"), `\n`, " "))
			}
		}
	}
	return ""
}

func npmSources(ctx context.Context) (sources []source) {
	var settings map[string]any
	if json.Unmarshal([]byte(ask(ctx, []string{"npm_config_update_notifier=false"}, "npm", "config", "list", "--json")), &settings) != nil {
		return nil
	}
	// npm prints no secret, so those come from its files.
	written := map[string]string{}
	for _, key := range []string{"globalconfig", "userconfig"} {
		file, _ := settings[key].(string)
		readNpmrc(readText(file), written)
	}
	for _, variable := range os.Environ() {
		if key, value, _ := strings.Cut(variable, "="); strings.HasPrefix(strings.ToLower(key), "npm_config_") {
			if key = key[len("npm_config_"):]; !strings.HasPrefix(key, "//") {
				key = strings.ToLower(key)
			}
			written[key] = value
		}
	}
	all := maps.Clone(written)
	for key, value := range settings {
		if text, _ := value.(string); all[key] == "" {
			all[key] = text
		}
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		scope, scoped := strings.CutSuffix(key, ":registry")
		if key == "registry" {
			scope = ""
		} else if !scoped || !strings.HasPrefix(scope, "@") {
			continue
		}
		for _, s := range usable(all[key]) {
			s.scope, s.authorization = scope, cmp.Or(npmAuthorization(written, s.url), s.authorization)
			sources = append(sources, s)
		}
	}
	return sources
}

var npmVariable = lazy.Regexp(`\$\{[^${}]+\}`)

func readNpmrc(text string, settings map[string]string) {
	for line := range strings.Lines(text) {
		line = npmVariable().ReplaceAllStringFunc(strings.TrimSpace(line), func(v string) string { return os.Getenv(strings.Trim(v, "${}?")) })
		if key, value, ok := strings.Cut(line, "="); ok && line[0] != '#' && line[0] != ';' {
			settings[strings.TrimSpace(key)] = strings.Trim(value, " \t\"'")
		}
	}
}

// npmAuthorization returns the credentials of the longest prefix of a registry's address that has any.
func npmAuthorization(settings map[string]string, u *url.URL) string {
	for prefix := "//" + u.Host + u.Path; len(prefix) >= len("//"+u.Host); prefix = prefix[:len(prefix)-1] {
		if !strings.HasSuffix(prefix, "/") && !strings.HasPrefix("//"+u.Host+u.Path, prefix+"/") {
			continue
		}
		get := func(key string) string { return settings[prefix+":"+key] }
		password, _ := base64.StdEncoding.DecodeString(get("_password"))
		switch {
		case get("_authToken") != "":
			return "Bearer " + get("_authToken")
		case get("_auth") != "":
			return "Basic " + get("_auth")
		case get("username") != "":
			return basic(get("username"), string(password))
		}
	}
	return ""
}

func askGo(ctx context.Context, name string) string {
	return strings.TrimSpace(ask(ctx, []string{"GOTOOLCHAIN=local"}, "go", "env", name))
}

func goSources(ctx context.Context) []source {
	var addresses []string
	for _, item := range strings.FieldsFunc(askGo(ctx, "GOPROXY"), func(r rune) bool { return r == ',' || r == '|' }) {
		if item = strings.TrimSpace(item); item == "off" || item == "direct" {
			break
		} else if !strings.Contains(item, "://") {
			item = "https://" + item
		}
		addresses = append(addresses, item)
	}
	return withNetrc(usable(addresses...), netrcFile())
}

// hostSumDB returns the address of a checksum database, if it is the one that the host uses.
func hostSumDB(ctx context.Context, db string) []source {
	words := strings.Fields(askGo(ctx, "GOSUMDB")) // name[+key] [address]
	if len(words) == 0 || db == "off" || strings.Split(words[0], "+")[0] != db {
		return nil
	}
	return usable(append(words[1:], "https://"+db)[0])
}

// goSetting returns what the host's user has set, without starting a process.
func goSetting(name string) string {
	dir, _ := os.UserConfigDir()
	value := os.Getenv(name)
	for line := range strings.Lines(readText(cmp.Or(os.Getenv("GOENV"), filepath.Join(dir, "go", "env")))) {
		if written, ok := strings.CutPrefix(strings.TrimSpace(line), name+"="); ok {
			value = cmp.Or(value, written)
		}
	}
	return value
}

var cargoDefault = lazy.Regexp("`(https?://[^`]+)/config\\.json`")

func cargoSources(ctx context.Context) []source {
	type registry struct {
		Registry, Index, Token string
		ReplaceWith            string `toml:"replace-with"`
	}
	var config, credentials struct{ Source, Registries map[string]registry }
	home := cmp.Or(os.Getenv("CARGO_HOME"), homeFile(".cargo"))
	read := func(name string, into any) error {
		return toml.Unmarshal([]byte(cmp.Or(readText(filepath.Join(home, name)), readText(filepath.Join(home, name+".toml")))), into)
	}
	if read("config", &config) != nil || read("credentials", &credentials) != nil {
		return nil
	}
	name := config.Source["crates-io"].ReplaceWith
	if name == "" {
		return usable(cargoDefaultIndex(ctx))
	}
	for range config.Source {
		name = cmp.Or(config.Source[name].ReplaceWith, name)
	}
	variable := "CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	address := cmp.Or(config.Source[name].Registry, os.Getenv(variable+"_INDEX"), config.Registries[name].Index)
	if !strings.HasPrefix(address, "sparse+") {
		return nil
	}
	sources := usable(address)
	for i, s := range sources {
		sources[i].authorization = cmp.Or(os.Getenv(variable+"_TOKEN"), credentials.Registries[name].Token, config.Registries[name].Token, s.authorization)
	}
	return sources
}

// cargoDefaultIndex reads the address from cargo's complaint about a proxy that cannot be used. No stable command prints it.
func cargoDefaultIndex(ctx context.Context) string {
	home, err := os.MkdirTemp("", "brig-cargo-")
	if err != nil {
		return ""
	}
	defer os.RemoveAll(home)
	env := []string{"CARGO_HOME=" + home, "CARGO_HTTP_PROXY=none://none", "no_proxy=", "NO_PROXY=", "CARGO_NET_RETRY=0",
		"CARGO_NET_OFFLINE=false", "CARGO_REGISTRIES_CRATES_IO_PROTOCOL=sparse", "RUSTUP_AUTO_INSTALL=0"}
	for _, cargo := range []string{"cargo", homeFile(".cargo/bin/cargo")} {
		_, complaint := run(ctx, env, cargo, "search", "--registry", "crates-io", "brig")
		if m := cargoDefault().FindStringSubmatch(complaint); m != nil {
			return m[1]
		}
	}
	return ""
}

func aptSources(ctx context.Context) (sources []source) {
	lines := strings.Split(ask(ctx, nil, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"), "\n")
	slices.Sort(lines)
	for _, line := range slices.Compact(lines) {
		address, suite, _ := strings.Cut(line, " ")
		for _, s := range usable(address) {
			s.scope = suite
			sources = append(sources, s)
		}
	}
	files, _ := filepath.Glob("/etc/apt/auth.conf.d/*.conf")
	return withNetrc(sources, append([]string{"/etc/apt/auth.conf"}, files...)...)
}
