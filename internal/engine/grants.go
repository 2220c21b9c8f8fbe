package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/egress/broker"
	"github.com/brig-sandbox/brig/internal/egress/broker/clients"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Where a box with grants has the `host` clients.
const (
	clientDir  = "/tmp/.brig"
	pythonHost = clientDir + "/host.py"
	nodeHost   = clientDir + "/host.cjs"
)

// clientSettings are the variables that load the clients, each with the separator of its list.
var clientSettings = []struct{ name, separator, value string }{
	{"PYTHONPATH", ":", clientDir},
	{"NODE_OPTIONS", " ", "--require=" + nodeHost},
}

// GrantConfig holds the operator's grants.
type GrantConfig = broker.Set

// boxGrants are the grants of one box. They answer only between begin and its end.
type boxGrants struct {
	box   *broker.Box // nil if there are none
	owner string
}

// checkGrants refuses names that this caller and owner may not use.
func (e *Engine) checkGrants(caller, owner string, names []string) error {
	return e.config.Grants.Check(caller, owner, names)
}

// attachGrants joins the named grants to a box that is about to start.
func (e *Engine) attachGrants(caller, owner string, names []string, spec *provider.Spec) (*boxGrants, error) {
	if len(names) == 0 {
		return &boxGrants{}, nil
	}
	box, err := e.config.Grants.Box(caller, owner, names)
	if err != nil {
		return nil, err
	}
	spec.Grants = &provider.Grants{Names: box.Names(), Serve: box.Serve}
	return &boxGrants{box, owner}, nil
}

// equip gives a program the files and variables through which it reaches the grants.
func (g *boxGrants) equip(prog *program) {
	if g.box == nil {
		return
	}
	names := g.box.Names()
	env := map[string]string{}
	maps.Copy(env, prog.env)
	prog.env = env
	env[clients.NamesVariable] = strings.Join(names, ",")
	if g.owner != "" && !strings.ContainsRune(g.owner, 0) {
		env["BRIG_OWNER"] = g.owner
	}
	if prog.builtin {
		return
	}
	for i, name := range names {
		env[broker.URLVariable(name)] = provider.GrantURL(i)
	}
	prog.files = slices.Concat(prog.files, []brig.File{{Path: pythonHost, Text: clients.Python}, {Path: nodeHost, Text: clients.Node()}})
	keepClients(env, prog)
}

// keepClients adds the clients to env's search paths, also where a request has replaced those.
func keepClients(env map[string]string, prog *program) {
	if prog.builtin || prog.env[clients.NamesVariable] == "" {
		return
	}
	for _, s := range clientSettings {
		if list := env[s.name]; !slices.Contains(strings.Split(list, s.separator), s.value) {
			env[s.name] = strings.TrimPrefix(list+s.separator+s.value, s.separator)
		}
	}
}

// begin makes the job's credentials. end cancels the calls in flight, and lists all that were made.
func (g *boxGrants) begin(ctx context.Context, j *job) (end func() []brig.Call, err error) {
	if g.box == nil {
		return func() []brig.Call { return nil }, nil
	}
	endCalls, err := g.box.Begin(ctx, j.id, j.limits.Wall)
	return func() []brig.Call { j.calls = endCalls(); return j.calls }, err
}

func (e *Engine) grantsOf(caller string) []brig.GrantInfo { return e.config.Grants.For(caller) }
