package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/brig-sandbox/brig/internal/egress/broker"
)

// Options shape a draft.
type Options struct {
	// Name and BaseURL replace what the description gives.
	Name, BaseURL string
	// Owner is the parameter, of paths or queries, that becomes {owner}.
	Owner string
	// Tags, if any, select operations.
	Tags []string
	// Writes enables the routes that change things. Otherwise they are comments.
	Writes bool
}

type draft struct {
	Options
	root      node
	text      strings.Builder
	headers   map[string]bool
	keyHeader string // the credential's
	// How many operations were selected, enabled and given {owner}.
	selected, enabled, owned int
}

// Draft returns a [grants.NAME] table for the operator to edit, and what is left for them to do.
func Draft(description []byte, o Options) (table string, notes []string, err error) {
	root, err := parse(description)
	if err != nil {
		return "", nil, err
	}
	d := &draft{Options: o, root: root, headers: map[string]bool{}}
	title := oneLine(root.at("info", "title").text())
	if d.Name == "" {
		d.Name = nameFrom(title)
	} else if err := broker.CheckName(d.Name); err != nil {
		return "", nil, err
	}
	base := cmp.Or(o.BaseURL, baseURL(root))
	if _, err := broker.ParseURL(base, false); err != nil {
		notes = append(notes, "base_url "+err.Error())
	}
	credential := d.credential()

	d.say("# A draft: delete each route that the code does not need.")
	d.say("[grants.%s]\ndescription = %s\nbase_url = %s\ncallers = [\"local\"]\nroutes = [", d.Name, quote(title), quote(base))
	for _, path := range root.at("paths").keys() {
		d.path(path)
	}
	d.say("]")
	if len(d.headers) > 0 {
		d.say("# Headers that the API reads. List one only if the code may choose its value.")
		d.say("# headers = %s", quote(slices.Sorted(maps.Keys(d.headers))))
	}
	d.say("\n%s", credential)

	switch {
	case d.selected == 0 && len(o.Tags) > 0:
		return "", nil, fmt.Errorf("no operation has the tag %s", strings.Join(o.Tags, " or "))
	case d.selected == 0:
		return "", nil, errors.New(`it describes no operation under "paths"`)
	case o.Owner != "" && d.owned == 0:
		return "", nil, fmt.Errorf("no operation has a path or query parameter named %q", o.Owner)
	case d.enabled < d.selected:
		notes = append(notes, fmt.Sprintf("%d of %d operations are comments: uncomment those that the code needs", d.selected-d.enabled, d.selected))
	}
	return d.text.String(), notes, nil
}

func (d *draft) say(format string, args ...any) { fmt.Fprintf(&d.text, format+"\n", args...) }

func (d *draft) path(path string) {
	if strings.HasPrefix(path, "x-") {
		return
	}
	item, err := d.root.at("paths", path).resolve(d.root)
	if err != nil {
		d.selected++
		d.say("  # Left out, %s: %s", oneLine(path), oneLine(err.Error()))
	}
	for _, method := range []string{"get", "head", "post", "put", "patch", "delete", "options"} {
		operation := item.at(method)
		tagged := slices.ContainsFunc(operation.at("tags").items(), func(tag node) bool {
			return slices.ContainsFunc(d.Tags, func(want string) bool { return strings.EqualFold(want, tag.text()) })
		})
		if operation.value == nil || len(d.Tags) > 0 && !tagged {
			continue
		}
		d.selected++
		route, err := d.route(method, path, slices.Concat(item.at("parameters").items(), operation.at("parameters").items()))
		if err != nil {
			d.say("  # Left out, %s %s: %s", strings.ToUpper(method), oneLine(path), oneLine(err.Error()))
			continue
		}
		line := quote(route) + ","
		if summary := oneLine(cmp.Or(operation.at("summary").text(), operation.at("operationId").text())); summary != "" {
			line += " # " + summary
		}
		if d.Writes || method == "get" || method == "head" {
			d.enabled++
		} else {
			line = "# " + line
		}
		d.say("  %s", line)
	}
}

func (d *draft) route(method, path string, parameters []node) (string, error) {
	if strings.ContainsAny(path, "*?") {
		return "", errors.New(`the path holds "*" or "?"`)
	}
	var pattern strings.Builder
	for rest := path; rest != ""; {
		literal, hole, found := strings.Cut(rest, "{")
		pattern.WriteString(strings.ReplaceAll(literal, " ", "%20"))
		var name string
		switch name, rest, _ = strings.Cut(hole, "}"); {
		case found && name == d.Owner && name != "":
			pattern.WriteString("{owner}")
		case found:
			pattern.WriteString("*")
		}
	}
	if strings.Contains(pattern.String(), "**") {
		return "", errors.New("two parameters share a segment")
	}
	var keys []string
	for _, p := range parameters {
		p, err := p.resolve(d.root)
		if err != nil {
			return "", err
		}
		name := p.at("name").text()
		key := strings.NewReplacer("%5B", "[", "%5D", "]", "%24", "$").Replace(url.QueryEscape(name))
		switch in := p.at("in").text(); {
		case in == "header" && broker.CheckHeader(name) == nil && !strings.EqualFold(name, d.keyHeader):
			d.headers[name] = true
		case in != "query" || name == "":
		case name == d.Owner:
			keys = append(keys, key+"={owner}")
		case broker.CheckRoute("GET /?"+key) == nil:
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	route := strings.TrimSuffix(strings.ToUpper(method)+" "+pattern.String()+"?"+strings.Join(slices.Compact(keys), "&"), "?")
	if strings.Contains(route, "{owner}") {
		d.owned++
	}
	return route, broker.CheckRoute(route)
}

// credential drafts the table for the best of the API's security schemes that the broker has.
func (d *draft) credential() string {
	schemes := d.root.at("components", "securitySchemes")
	if schemes.value == nil {
		schemes = d.root.at("securityDefinitions")
	}
	var oauth2, header, bearer string
	for _, name := range schemes.keys() {
		scheme, _ := schemes.at(name).resolve(d.root)
		tokenURL := scheme.at("flows", "clientCredentials", "tokenUrl").text()
		if scheme.at("flow").text() == "application" {
			tokenURL = scheme.at("tokenUrl").text()
		}
		switch kind := scheme.at("type").text(); {
		case tokenURL != "":
			if base, err := url.Parse(cmp.Or(d.BaseURL, baseURL(d.root))); err == nil {
				if u, err := base.Parse(tokenURL); err == nil {
					tokenURL = u.String()
				}
			}
			oauth2 = "type = \"oauth2\"\ntoken_url = " + quote(tokenURL) + "\nclient_id = \"brig\" # as the API knows you\nscopes = []"
		case kind == "apiKey" && scheme.at("in").text() == "header":
			d.keyHeader = scheme.at("name").text()
			header = "type = \"header\"\nheader = " + quote(d.keyHeader)
		case kind == "basic" || strings.EqualFold(scheme.at("scheme").text(), "basic"):
			header = cmp.Or(header, "type = \"header\"\nheader = \"Authorization\"\nprefix = \"Basic \" # the secret is user:password in base64")
		case kind != "apiKey" && kind != "mutualTLS":
			bearer = `type = "bearer"`
		}
	}
	chosen := cmp.Or(oauth2, bearer, header)
	if chosen == "" {
		return "# The description names no credential that the broker can send: docs/how-to/grants.md lists the types."
	}
	variable := strings.ToUpper(strings.ReplaceAll(d.Name, "-", "_")) + "_SECRET"
	return fmt.Sprintf("[grants.%s.credential]\n%s\nsecret_env = %s", d.Name, chosen, quote(variable))
}

func nameFrom(title string) string {
	words := strings.FieldsFunc(strings.ToLower(title), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	words = slices.DeleteFunc(words, func(word string) bool { return word == "api" })
	name := strings.Join(words[:min(len(words), 3)], "-")
	return cmp.Or(name[:min(len(name), 32)], "api")
}

// oneLine makes the description's text safe in a comment, and on a terminal.
func oneLine(text string) string {
	return fmt.Sprintf("%.120s", strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) || unicode.IsSpace(r) }), " "))
}

// quote writes a string, or a list of them, as TOML: which JSON is, once control characters are escaped.
func quote(value any) string {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	for _, r := range strings.TrimSpace(encoded.String()) {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			fmt.Fprintf(&safe, `\U%08X`, r)
		}
	}
	return safe.String()
}
