package e2bapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const maxSteps = 1000

// A recipe is a template as the SDKs send it.
type recipe struct {
	Image    string `json:"fromImage"`
	Template string `json:"fromTemplate"`
	Registry any    `json:"fromImageRegistry"`
	Force    bool   `json:"force"`
	Start    string `json:"startCmd"`
	Ready    string `json:"readyCmd"`
	Steps    []step `json:"steps"`
}

type step struct {
	Type  string   `json:"type"`
	Args  []string `json:"args"`
	Files string   `json:"filesHash"`
	Force bool     `json:"force"`
	// These two are for the SDK itself.
	ForceUpload     any `json:"forceUpload"`
	ResolveSymlinks any `json:"resolveSymlinks"`
}

// userScript gives an image E2B's default user.
const userScript = `if ! id -u user >/dev/null 2>&1; then
	echo user:x:1000:1000::/home/user:/bin/bash >>/etc/passwd; echo user:x:1000: >>/etc/group
fi
[ -e /home/user ] || { mkdir -p /home/user && chown user: /home/user; }`

const workDirScript = `[ -d "$1" ] || { mkdir -p -- "$1" && chown -- "$2:" "$1"; }`

// plainWord reports whether a text needs no quotes, in a Dockerfile or as a file's name.
func plainWord(text string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	return text != "" && len(text) <= 128 && strings.Contains(letters, text[:1]) && strings.Trim(text, letters+"-.:") == ""
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", `'"'"'`) + "'" }

func list(words ...string) string {
	text, _ := json.Marshal(words) // strings cannot fail
	return string(text)
}

// dockerfile has one FROM, whatever the steps hold. The caller's mark keeps its cached steps apart from others'.
// A base that is itself a built template keeps its working directory.
func (r recipe) dockerfile(base, mark string, built bool) ([]byte, error) {
	switch {
	case r.Registry != nil:
		return nil, lacks(`a template's registry: ask the operator for "brig image import"`)
	case r.Start != "" || r.Ready != "":
		return nil, lacks("a template's start or ready command: run it in the background after creating the sandbox")
	case len(r.Steps) > maxSteps:
		return nil, fault.Refuse(brig.ErrTooLarge, "a template may have %d steps", maxSteps)
	}
	lines, user := []string{"FROM " + literal(base), "ARG BRIG_BUILDER=" + literal(mark)}, defaultUser
	runAs := func(who string, argv ...string) { lines = append(lines, "USER "+who, "RUN "+list(argv...)) }
	if !built {
		runAs("root", "/bin/sh", "-c", userScript)
		lines = append(lines, "WORKDIR "+e2bHome)
	}
	for i, s := range r.Steps {
		arg := func(n int) string { return append(s.Args[:len(s.Args):len(s.Args)], "", "", "", "")[n] }
		ok := len(s.Args) > 0 && (s.Type == "RUN" || !strings.ContainsAny(strings.Join(s.Args, ""), "\r\n\x00"))
		switch s.Type {
		case "RUN":
			ok = ok && plainWord(cmp.Or(arg(1), user))
			runAs(cmp.Or(arg(1), user), "/bin/bash", "-c", arg(0))
		case "USER":
			user, ok = arg(0), ok && plainWord(arg(0))
		case "WORKDIR":
			runAs("root", "/bin/sh", "-c", workDirScript, "sh", arg(0), user)
			lines = append(lines, "WORKDIR "+literal(arg(0)))
		case "ENV":
			for ok = ok && len(s.Args)%2 == 0; ok && len(s.Args) > 0; s.Args = s.Args[2:] {
				ok = plainWord(arg(0))
				lines = append(lines, fmt.Sprintf(`ENV %s="%s"`, arg(0), strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(arg(1))))
			}
		case "COPY":
			if strings.Contains(arg(0), "**") || strings.Contains(arg(0), "{") {
				return nil, lacks("the pattern %.80q: copy the directory, and leave files out with ignore patterns", arg(0))
			}
			flags := "--chown=" + cmp.Or(arg(2), user)
			if arg(3) != "" {
				flags += " --chmod=" + arg(3)
			}
			ok = ok && arg(1) != "" && plainWord(s.Files) && plainWord(cmp.Or(arg(2), user)) && plainWord(cmp.Or(arg(3), "0"))
			lines = append(lines, "COPY "+flags+" "+list(literal(s.Files+path.Join("/", arg(0))), literal(arg(1))))
		default:
			return nil, lacks("the step %.40q in a template", s.Type)
		}
		if !ok {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "step %d, %s, lacks an argument, or has a line break in one or a strange name", i+1, s.Type)
		}
	}
	return []byte(strings.Join(append(lines, "USER "+user, ""), "\n")), nil
}
