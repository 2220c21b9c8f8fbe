package server

import (
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/version"
)

type object = map[string]any

// openAPI describes the routes from their Go types, when it is first asked for. Huma would do it too,
// but its package's initialisation takes a quarter of what all of brig's may.
func (s *Server) openAPI() object {
	known := schemas{"Error": problemSchema()}
	known.of(reflect.TypeFor[wire.Chunk]())     // the data of stdout and stderr events
	known.of(reflect.TypeFor[brig.FileEvent]()) // that of change events
	paths := map[string]object{}
	for _, route := range s.routes {
		if route.Method == "" {
			continue
		}
		name := strings.ReplaceAll(route.Path, "...}", "}")
		if paths[name] == nil {
			paths[name] = object{}
		}
		paths[name][strings.ToLower(route.Method)] = known.operation(route)
	}
	return object{
		"openapi": "3.1.0",
		"info": object{"title": "brig", "version": version.String(), "description": "Run untrusted code behind a stated wall. " +
			"A request may hold no unknown field; a reply may gain fields and statuses in later releases."},
		"security":   []object{{"token": []string{}}},
		"paths":      paths,
		"components": object{"schemas": known, "securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}}},
	}
}

func problemSchema() object {
	text := object{"type": "string"}
	return object{"type": "object", "required": []string{"status", "code", "detail"}, "properties": object{
		"status": object{"type": "integer"}, "code": text, "detail": text, "hint": text, "retry_after_ms": object{"type": "number"},
		"ran": object{"type": "boolean", "description": "Present, and false, only where it is certain that no code was started."},
	}}
}

// schemas are the named types that the document has met.
type schemas map[string]object

func (known schemas) operation(route Route) object {
	op := object{"operationId": route.ID, "summary": route.Summary, "responses": object{
		"200":     object{"description": "Done.", "content": known.content(route.Out)},
		"default": object{"description": "brig refused or failed.", "content": object{wire.Problem: object{"schema": reference("Error")}}},
	}}
	if route.Dialect != nil {
		op["responses"].(object)["default"].(object)["content"] = known.content(route.Out)
	}
	if route.In != nil {
		op["requestBody"] = object{"required": reflect.TypeOf(route.In) != reflect.TypeFor[brig.SnapshotRequest](), "content": known.content(route.In)}
	}
	if route.Public {
		op["security"] = []object{}
	}
	parameters := []object{}
	add := func(in, name, description string) {
		parameters = append(parameters, object{"in": in, "name": name, "description": description, "required": in == "path", "schema": object{"type": "string"}})
	}
	for segment := range strings.SplitSeq(route.Path, "/") {
		if strings.HasSuffix(segment, "...}") {
			add("path", strings.Trim(segment, "{.}"), "It may hold slashes.")
		} else if strings.HasPrefix(segment, "{") {
			add("path", strings.Trim(segment, "{}"), "")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(route.Query)) {
		add("query", name, route.Query[name])
	}
	if strings.HasPrefix(route.Path, sessionPath) {
		add("header", wire.OwnerHeader, "The session's owner, if it has one. After UTF-8'' the name is percent-encoded.")
	} else if strings.HasPrefix(route.Path, "/v1/snapshots") {
		add("header", wire.OwnerHeader, "The snapshots' owner, if they have one. After UTF-8'' the name is percent-encoded.")
	}
	op["parameters"] = parameters
	return op
}

func (known schemas) content(body any) object {
	content := object{}
	switch body := body.(type) {
	case nil:
	case Media:
		content[string(body)] = object{"schema": object{"type": "string", "contentMediaType": body}}
	case OneOf:
		for _, one := range body {
			maps.Copy(content, known.content(one))
		}
	default:
		content[wire.JSON] = object{"schema": known.of(reflect.TypeOf(body))}
	}
	return content
}

func reference(name string) object { return object{"$ref": "#/components/schemas/" + name} }

func (known schemas) of(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[time.Duration]():
		return object{"type": "number", "description": "Milliseconds."}
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case reflect.TypeFor[json.RawMessage]():
		return object{}
	case reflect.TypeFor[brig.Tier]():
		return object{"type": "string", "enum": []brig.Tier{brig.TierNone, brig.TierProcess, brig.TierContainer, brig.TierKernel, brig.TierVM}}
	case reflect.TypeFor[brig.Error]():
		return reference("Error")
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return known.of(t.Elem())
	case kind == reflect.String || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return object{"type": "string"}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return object{"type": "integer"}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return object{"type": "number"}
	case kind == reflect.Slice || kind == reflect.Array:
		return object{"type": "array", "items": known.of(t.Elem())}
	case kind == reflect.Map:
		return object{"type": "object", "additionalProperties": known.of(t.Elem())}
	case kind == reflect.Struct && t.Name() == "":
		return known.fields(t)
	case kind == reflect.Struct:
		name := schemaName(t)
		if known[name] == nil {
			known[name] = object{} // for a type that holds itself
			known[name] = known.fields(t)
		}
		return reference(name)
	}
	return object{}
}

// schemaName tells judge.Result from brig.Result.
func schemaName(t reflect.Type) string {
	title := func(s string) string { return strings.ToUpper(s[:1]) + s[1:] }
	if pkg := path.Base(t.PkgPath()); pkg != "brig" && pkg != "wire" {
		return title(pkg) + title(t.Name())
	}
	return t.Name()
}

func (known schemas) fields(t reflect.Type) object {
	properties, required := object{}, []string{}
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "-" || !f.IsExported() || f.Anonymous && name == "" {
			continue
		}
		name = cmp.Or(name, f.Name)
		exact := f.Tag.Get("exact")
		if exact != "" {
			properties[exact] = object{"type": "string", "contentEncoding": "base64", "description": "The bytes of a " + name + " that is not UTF-8."}
		}
		if properties[name] == nil && !strings.Contains(options, "omit") {
			required = append(required, name)
		}
		properties[name] = known.of(f.Type)
	}
	return object{"type": "object", "properties": properties, "required": required}
}
