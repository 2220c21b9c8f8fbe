package e2bapi

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	// e2bHome is where E2B's users expect to work. It stands for /box, unless the image has its own.
	e2bHome     = "/home/user"
	defaultUser = "user"
)

// A place says where, and as whom, a sandbox's default user works.
type place struct {
	OwnHome bool `json:"own_home,omitempty"`
	// Linked is set where /home/user leads to /box.
	Linked bool `json:"linked,omitempty"`
	// Dir is the image's working directory.
	Dir string `json:"dir,omitempty"`
	// Account is set where the image's "user" is another than the sandbox's ordinary one.
	Account string `json:"account,omitempty"`
}

func (p place) home() string {
	if p.OwnHome {
		return e2bHome
	}
	return provider.WorkDir
}

// shown returns the absolute path that a caller means, in the caller's own terms.
func (p place) shown(name string) string {
	home := p.home()
	if p.Linked {
		home = e2bHome
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = home + name[1:]
	}
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(cmp.Or(p.Dir, home), name)
}

// actual returns that path in the sandbox.
func (p place) actual(name string) string {
	if rest, ok := strings.CutPrefix(p.shown(name)+"/", e2bHome+"/"); ok {
		return path.Join(p.home(), rest)
	}
	return p.shown(name)
}

// furnishScript gives an image a /home/user, and keeps its PATH from the profile that each command's shell reads.
const furnishScript = `
echo "dir=$PWD"
uid=$(id -u user) || uid=1000
if [ -d /home/user ] && ! [ /home/user -ef /box ]; then
	echo home=own
	[ -L /home/user ] || chown "$uid" /home/user
else
	mkdir -p /home && ln -sn /box /home/user
	! [ /home/user -ef /box ] || echo linked=yes
fi
[ "$uid" = 1000 ] || chown user: /box
[ "$uid" = 1000 ] || ! [ "$(stat -c %u /box)" = "$uid" ] || echo account=user
case $PATH in *\'*) ;; *) echo "export PATH='$PATH'" >/etc/profile.d/00-brig-path.sh ;; esac
`

// furnish looks at a new sandbox's root. One that has no shell keeps the plain place.
func furnish(ctx context.Context, session brig.Session, info *brig.SessionInfo) (p place, err error) {
	found, err := session.Stat(ctx, e2bHome)
	p.Linked = err == nil && found.Target == provider.WorkDir
	// In a root that is not writable, a home of its own could take no writes.
	if !info.Writable || p.Linked && info.Image == "" {
		return p, nil
	}
	res, err := session.Run(ctx, brig.Request{Argv: []string{"sh", "-c", furnishScript}, User: "root"})
	if err != nil {
		return p, err
	}
	for line := range strings.Lines(res.Stdout) {
		switch name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "="); {
		case name == "dir" && path.IsAbs(value) && value != provider.WorkDir && len(value) <= 1024:
			p.Dir = value
		case name == "home":
			p.OwnHome = true
		case name == "linked":
			p.Linked = true
		case name == "account":
			p.Account = defaultUser
		}
	}
	return p, nil
}

// namedUser returns the user that a request names, and nothing for the default one.
func namedUser(r *http.Request) string {
	name, _, _ := r.BasicAuth()
	if name = cmp.Or(r.URL.Query().Get("username"), name); name == defaultUser {
		return ""
	}
	return name
}

func (s *sandbox) checkUser(r *http.Request) error {
	if name := namedUser(r); name != "" && !s.described().Writable {
		return lacks(`running as %.40q here: a sandbox that is not writable has only the unprivileged "user"`, name)
	}
	return nil
}

// claimScript makes a path and its missing directories, for the user $1. With $3 the path is a file.
const claimScript = `
owner=$(id -u -- "$1"):$(id -g -- "$1") || exit 67
made() { [ -z "$1" ] || [ -e "$1" ] || { made "${1%/*}" && mkdir "$1" && chown "$owner" "$1"; }; }
if [ -z "$3" ]; then made "$2"; else
	made "${2%/*}" && { [ -e "$2" ] || : >"$2"; } && { ! [ -f "$2" ] || chown "$owner" "$2"; }
fi
`

// claim has what a request is about to make belong to its user. The session's own calls make it the ordinary one's.
func (s *sandbox) claim(r *http.Request, name string, file bool) error {
	const noSuchUser = 67
	user, ctx := cmp.Or(namedUser(r), s.Place.Account), r.Context()
	if user == "" {
		return nil
	}
	argv := []string{"sh", "-c", claimScript, "sh", user, name}
	if file {
		argv = append(argv, "file")
	}
	// A run would wait for the cell in progress.
	started, err := s.Start(ctx, brig.Request{Argv: argv, User: "root"})
	if err != nil {
		return err
	}
	var stderr tail
	ended, err := s.Attach(ctx, started.ID).Wait(nil, &stderr)
	switch {
	case err != nil:
		return err
	case ended.ExitCode == noSuchUser:
		return fault.Refuse(brig.ErrInvalidRequest, "the sandbox has no user %.40q", user)
	case ended.ExitCode != 0 || ended.Signal != 0:
		return fault.New(brig.ErrInvalidRequest, "making %.200q for %.40q: %s", name, user, strings.TrimSpace(string(stderr)))
	}
	return nil
}

// A tail holds the end of what was written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	all := append(*t, data...)
	*t = all[max(0, len(all)-300):]
	return len(data), nil
}
