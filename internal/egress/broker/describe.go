package broker

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// routesFor lists the routes as they apply to an owner.
func (g *grant) routesFor(owner string) []string {
	texts := make([]string, len(g.routes))
	for i, r := range g.routes {
		if texts[i] = r.text; owner != "" {
			texts[i] = strings.ReplaceAll(r.text, ownerMark, url.PathEscape(owner))
		}
	}
	return texts
}

// info holds the text for a model, which says all that the code needs and nothing that it must not know.
func (g *grant) info(owner string) brig.GrantInfo {
	routes := g.routesFor(owner)
	var b strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	uses := func(mark string) bool {
		return slices.ContainsFunc(routes, func(r string) bool { return strings.Contains(r, mark) })
	}

	say("Your code can call the HTTP API %q. It needs no key and no address.", g.name)
	if g.description != "" {
		say("%s", g.description)
	}
	say("\nRoutes:\n  %s", strings.Join(routes, "\n  "))
	for _, note := range [][2]string{
		{"*", "* stands for one path segment."},
		{"**", "** stands for the rest of the path."},
		{ownerMark, "{owner} stands for the customer whom this run is for, whose name is in `host.owner`."},
		{"?", `After "?" come the query keys that a route takes. A key shown with a value is added for you.`},
	} {
		if uses(note[0]) {
			say("%s", note[1])
		}
	}
	if len(g.query) > 0 {
		say("Query keys for every route: %s.", strings.Join(g.query, ", "))
	}
	if extra := g.headers.outward[len(usualHeaders):]; len(extra) > 0 {
		say("Headers that you may set: %s.", strings.Join(extra, ", "))
	}

	call := func(r *route, python bool) string {
		path, _, _ := strings.Cut(strings.TrimPrefix(routes[slices.Index(g.routes, r)], r.method+" "), "?")
		path = strconv.Quote(strings.NewReplacer("**", "PATH", "*", "ID").Replace(path))
		path = strings.TrimSuffix(strings.ReplaceAll(path, ownerMark, `" + host.owner + "`), ` + ""`)
		args := fmt.Sprintf("%q, %s", g.name, path)
		switch hasBody := strings.HasPrefix(r.method, "P"); {
		case r.method == "OPTIONS":
			return fmt.Sprintf("host.request(%q, %q, %s)", g.name, r.method, path)
		case hasBody && python:
			args += ", json={...}"
		case hasBody:
			args += ", {...}"
		}
		return "host." + strings.ToLower(r.method) + "(" + args + ")"
	}
	examples := []*route{g.routes[0]}
	if i := slices.IndexFunc(g.routes, func(r *route) bool { return r.method != g.routes[0].method }); i >= 0 {
		examples = append(examples, g.routes[i])
	}
	say("\nPython, after `import host`:")
	for _, r := range examples {
		say("  reply = %s", call(r, true))
	}
	say("JavaScript, where `host` is a global:")
	for _, r := range examples {
		say("  reply = await %s", call(r, false))
	}
	say("A reply has `status` and `json()`. Where the variable %s is set, any HTTP client can use it as the base URL.", URLVariable(g.name))
	say("\nA run may make %d calls, with replies of up to %s. Anything else gets status 403, with the reason.",
		g.budget.Calls, units.Size(g.budget.ReplyBytes))
	return brig.GrantInfo{Name: g.name, Routes: routes, Description: b.String()}
}
