package mirror

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

func homeFile(name string) string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, name)
}

// readText returns nothing for a file that cannot be read.
func readText(name string) string {
	data, _ := os.ReadFile(name)
	return strings.TrimPrefix(string(data), "\ufeff")
}

func netrcFile() string { return cmp.Or(os.Getenv("NETRC"), homeFile(".netrc")) }

// withNetrc gives the sources that have no credentials those of the first file that has some.
func withNetrc(sources []source, files ...string) []source {
	for _, file := range files {
		text := readText(file)
		for i, s := range sources {
			sources[i].authorization = cmp.Or(s.authorization, netrcAuthorization(text, s))
		}
	}
	return sources
}

// netrcAuthorization also reads apt's form, where a machine may have a scheme, a port and a path.
func netrcAuthorization(text string, s source) string {
	var words []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	var matches bool
	var login, password string
	for i := 0; i+1 < len(words) && (login == "" || password == ""); i++ {
		switch key, value := words[i], strings.Trim(words[i+1], `"`); {
		case key == "default":
			matches = false
			continue
		case key == "machine":
			host, path, _ := strings.Cut(strings.TrimPrefix(value, s.url.Scheme+"://"), "/")
			matches = (strings.EqualFold(host, s.url.Host) || strings.EqualFold(host, s.url.Hostname())) && strings.HasPrefix(s.url.Path, "/"+path)
			login, password = "", ""
		case key == "login" && matches:
			login = value
		case key == "password" && matches:
			password = value
		}
		i++
	}
	if password == "" {
		return ""
	}
	return basic(login, password)
}
