package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/egress/network"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/receipt"
)

// withoutRetries makes an install fail at once where there is no mirror, and not after a minute of trying.
var withoutRetries = map[string]string{"PIP_RETRIES": "0", "UV_HTTP_RETRIES": "0", "npm_config_fetch_retries": "0", "CARGO_NET_RETRY": "0"}

// boxNetworks are the networks of one box. Unlike grants they answer for its whole life.
type boxNetworks struct {
	box   *network.Box // nil if there are none
	env   map[string]string
	files []brig.File
	path  []string
}

// attachNetworks joins the named networks to a box that is about to start. Close them after the box.
func (e *Engine) attachNetworks(caller string, names []string, spec *provider.Spec) (*boxNetworks, error) {
	if len(names) == 0 {
		return &boxNetworks{env: withoutRetries}, nil
	}
	box, err := e.config.Networks.Box(caller, names)
	if err != nil {
		return nil, err
	}
	spec.Network = &provider.Network{Doors: box.Doors(), Serve: box.Serve, Answer: box.Answer}
	env, files, path := box.Clients(spec.Root != nil)
	n := &boxNetworks{box: box, env: env, path: path}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		n.files = append(n.files, brig.File{Path: name, Text: files[name]})
	}
	if !box.HasMirror() {
		maps.Copy(n.env, withoutRetries)
	}
	return n, nil
}

// forBuild keeps the clients' settings out of the image, and lets each client install where it would by itself,
// since a read-only sandbox hides its image's /tmp.
func (n *boxNetworks) forBuild() {
	const user, cargo, keptOut = "/tmp/.local", "/tmp/.cargo", provider.SettingsDir + "/cargo"
	if n.env["CARGO_HOME"] != cargo {
		return // there is no mirror
	}
	maps.DeleteFunc(n.env, func(_, value string) bool { return strings.HasPrefix(value, user) })
	n.env["CARGO_HOME"], n.env["CARGO_INSTALL_ROOT"], n.path = keptOut, "/usr/local", nil
	n.files = slices.DeleteFunc(n.files, func(f brig.File) bool { return strings.HasPrefix(f.Path, user) })
	for i := range n.files {
		n.files[i].Path = strings.Replace(n.files[i].Path, cargo, keptOut, 1)
	}
}

// furnish writes the clients' settings into a new box.
func (n *boxNetworks) furnish(ctx context.Context, box provider.Box, limits brig.Limits) error {
	return writeFiles(ctx, box, limits, n.files, nil)
}

// equip gives a program the variables that lead to the networks.
func (n *boxNetworks) equip(j *job, prog *program) {
	if prog.builtin || !j.provider.Capabilities().Linux {
		return
	}
	env := maps.Clone(n.env)
	maps.Copy(env, prog.env)
	prog.env, prog.latePath = env, n.path
}

func (n *boxNetworks) allowed() receipt.List[string] {
	if n == nil || n.box == nil {
		return receipt.List[string]{}
	}
	return receipt.DescribeRequest(brig.Request{Networks: n.box.Allowed()}).Networks
}

// report fills in what has gone through the networks, and the hint.
func (n *boxNetworks) report(res *brig.Result) {
	if n.box != nil {
		r := n.box.Report()
		res.Connections, res.Packages, res.Hint = r.Connections, r.Packages, n.box.Hint(r, res.Status != brig.OK)
	}
	switch {
	case res.Hint != "":
	case n.box == nil && shows(res, offlineSigns, installSigns):
		res.Hint = "Network: this sandbox has none. It reaches no host and cannot install packages, so use those that are installed."
	case n.box != nil && !n.box.HasMirror() && shows(res, installSigns):
		res.Hint = "Network: " + n.box.Describe()
	}
}

// account puts in a record what has gone through the networks, where no result will list it.
func (n *boxNetworks) account(record *receipt.Record) {
	if n != nil && n.box != nil {
		r := n.box.Report()
		described := receipt.DescribeResult(&brig.Result{Connections: r.Connections, Packages: r.Packages})
		record.Connections, record.Packages = described.Connections, described.Packages
	}
}

func (n *boxNetworks) close() {
	if n != nil && n.box != nil {
		n.box.Close()
	}
}

// A sandbox without a network has nobody inside to see an attempt, so the programs' own words are the sign.
var (
	offlineSigns = []string{
		"Temporary failure in name resolution", "Temporary failure resolving", "Name or service not known", "EAI_AGAIN", "ENOTFOUND",
		"Could not resolve host", "Couldn't resolve host", "dial tcp: lookup", "dns error", "UnknownHostException",
		"Network is unreachable", "ENETUNREACH",
	}
	installSigns = []string{
		"externally-managed-environment", "No matching distribution found", "No module named pip", "pip: command not found",
		"pip3: command not found", "Unable to locate package",
	}
)

// shows looks at the ends of a result's texts.
func shows(res *brig.Result, signs ...[]string) bool {
	const end = 4 << 10
	texts := []string{res.Stderr, res.Stdout, ""}
	if res.Exception != nil {
		texts[2] = res.Exception.Message
	}
	for _, text := range texts {
		text = text[max(0, len(text)-end):]
		for _, list := range signs {
			if slices.ContainsFunc(list, func(sign string) bool { return strings.Contains(text, sign) }) {
				return true
			}
		}
	}
	return false
}
