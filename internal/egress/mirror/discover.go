package mirror

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// discover returns the indexes that the host's own client uses, with its credentials for them.
func discover(ctx context.Context, ecosystem string) []source {
	switch ecosystem {
	case "pypi":
		return pipSources(ctx)
	}
	return nil
}

// ask returns what a program of the host prints, or nothing if it fails. It runs in the root directory, so that
// the settings of a project, which untrusted code may have written, do not count.
func ask(ctx context.Context, env []string, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = string(filepath.Separator), time.Second
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return strings.ReplaceAll(string(out), "\r", "")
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
		run := func(args ...string) string {
			return ask(ctx, []string{"COLUMNS=1000"}, pip[0], append(pip[1:], args...)...)
		}
		// Only the help has the default, and only the settings have the password.
		help := make(chan string, 1)
		go func() { help <- run("install", "--help") }()
		settings := run("config", "list")
		m := pipDefault().FindStringSubmatch(<-help)
		address := pipSetting(settings, "index-url")
		if address == "" && m != nil {
			address = m[1]
		}
		if address != "" {
			// The extra indexes come first, so that a public package cannot take the name of a private one.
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
