package openapi

import (
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/brig-sandbox/brig/internal/egress/broker"
)

const swagger = `{
	"swagger": "2.0", "info": {"title": "Pets\"\n[grants.evil]\u007f"},
	"host": "pets.example.com", "basePath": "\/v2", "schemes": ["http", "https"],
	"securityDefinitions": {"o": {"type": "oauth2", "flow": "application", "tokenUrl": "/token"}},
	"paths": {
		"/pets/{id}:feed": {"get": {"summary": "x\n\"DELETE /**\",", "parameters": [{"name": "page[size]", "in": "query"}]}},
		"/{a}{b}": {"get": {}},
		"/all/**": {"get": {}},
		"/far": {"$ref": "other.json#/far"},
		"/loop": {"$ref": "#/paths/~1loop"}
	}
}`

func TestSwaggerInJSON(t *testing.T) {
	table, _, err := Draft([]byte("\ufeff"+strings.ReplaceAll(swagger, "\n", "\r\n")), Options{Name: "pets"})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`base_url = "https://pets.example.com/v2"`, `token_url = "https://pets.example.com/token"`,
		"is in another file", "leads back to itself",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("no %s in\n%s", want, table)
		}
	}
	if routes := routesOf(t, table); len(routes) != 1 || routes[0] != "GET /pets/*:feed?page[size]" {
		t.Errorf("the routes are %q", routes)
	}
}

func routesOf(t *testing.T, table string) (routes []string) {
	var file struct {
		Grants map[string]struct{ Routes []string }
	}
	if err := toml.Unmarshal([]byte(table), &file); err != nil || len(file.Grants) != 1 {
		t.Fatalf("the draft is not one grant (%v):\n%s", err, table)
	}
	for _, g := range file.Grants {
		routes = g.Routes
	}
	return routes
}

// Whatever a description holds, its draft is one table, and enables only well-formed reads without tails.
func FuzzDraft(f *testing.F) {
	f.Add(swagger)
	f.Add("openapi: 3.0.0\npaths:\n  /a/{b}:\n    get: {summary: c}\n    delete: {}\n")
	f.Fuzz(func(t *testing.T, description string) {
		table, _, err := Draft([]byte(description), Options{})
		if err != nil {
			return
		}
		for _, route := range routesOf(t, table) {
			reads := strings.HasPrefix(route, "GET ") || strings.HasPrefix(route, "HEAD ")
			if err := broker.CheckRoute(route); err != nil || !reads || strings.Contains(route, "**") {
				t.Errorf("route %q: %v", route, err)
			}
		}
	})
}
