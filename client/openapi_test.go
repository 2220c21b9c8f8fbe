//go:build linux

package client_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/brig-sandbox/brig"
)

func TestRepliesMatchTheOpenAPIDocument(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	type body struct {
		Content map[string]struct{ Schema *jsonschema.Schema }
	}
	var document struct {
		Components struct{ Schemas map[string]*jsonschema.Schema }
		Paths      map[string]map[string]struct {
			RequestBody body
			Responses   map[string]body
		}
	}
	text := strings.ReplaceAll(raw(t, d, "GET", "/openapi.json", "", "", ""), "#/components/schemas/", "#/$defs/")
	check(t, json.Unmarshal([]byte(text), &document))
	validate := func(b body, mediaType, text string) error {
		var value any
		check(t, json.Unmarshal([]byte(text), &value))
		schema := b.Content[mediaType].Schema.CloneSchemas()
		schema.Defs = document.Components.Schemas
		return must(schema.Resolve(nil)).Validate(value)
	}
	fill := strings.NewReplacer("{id}", must(c.OpenSession(t.Context(), brig.SessionRequest{})).ID(), "{path}", "", "{process}", "1")
	for _, call := range [][3]string{
		{"get", "/v1/info", ""},
		{"post", "/v1/runs", `{"argv":["sh","-c","printf '\\273' | tee a"],"collect":["a"],"limits":{"cpu_ms":999.5},"min_tier":"process"}`},
		{"post", "/v1/sessions", `{"idle_ms":1000}`},
		{"get", "/v1/sessions/{id}/receipts", ""},
		{"post", "/v1/sessions/{id}/runs", `{"language":"python","code":"open('a', 'w'); 1/0"}`},
		{"get", "/v1/sessions/{id}/files/{path}", ""},
		{"post", "/v1/sessions/{id}/processes", `{"argv":["true"]}`},
		{"get", "/v1/sessions/{id}/processes", ""},
		{"post", "/v1/sessions/{id}/processes/{process}/read", ""},
		{"post", "/v1/sessions/{id}/snapshots", `{"min_kept":"files","name":"a"}`},
		{"get", "/v1/snapshots", ""},
		{"post", "/v1/sessions/{id}/pause", ""},
		{"post", "/v1/runs", `{"argv":["touch","a"],"changes":true}`},
		{"delete", "/v1/sessions/{id}", ""},
	} {
		op, method, path := document.Paths[call[1]][call[0]], strings.ToUpper(call[0]), fill.Replace(call[1])
		if call[2] != "" {
			check(t, validate(op.RequestBody, "application/json", call[2]))
		}
		refusal := raw(t, d, method, path, "wrong", "", call[2])
		check(t, validate(op.Responses["default"], "application/problem+json", refusal))
		if err := validate(op.Responses["200"], "application/json", raw(t, d, method, path, d.Token, "", call[2])); err != nil {
			t.Errorf("%s %s: %v", method, call[1], err)
		}
	}
	if validate(document.Paths["/v1/runs"]["post"].Responses["200"], "application/json", `{"status":"ok"}`) == nil {
		t.Error("a result with no tier fits the document")
	}
}
