package strictjson

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// fields are the types of a struct's members, by their names in JSON.
type fields map[string]reflect.Type

var fieldCache sync.Map // reflect.Type → fields

// fieldsOf is nil for a type that may have any member.
func fieldsOf(t reflect.Type) fields {
	if t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(fields)
	}
	found := fields{}
	if tagged := found.add(t); !tagged && reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		found = nil
	}
	fieldCache.Store(t, found)
	return found
}

// add takes a struct's own fields, which hide those of the structs that it embeds.
func (all fields) add(t reflect.Type) (tagged bool) {
	embedded := fields{}
	for f := range t.Fields() {
		tag, inner := f.Tag.Get("json"), cmp.Or(elem(f.Type, reflect.Pointer), f.Type)
		name, _, _ := strings.Cut(tag, ",")
		switch {
		case f.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			tagged = embedded.add(inner) || tagged
		case f.IsExported() && tag != "-":
			all[cmp.Or(name, f.Name)], tagged = f.Type, tagged || name != ""
			if exact := f.Tag.Get("exact"); exact != "" {
				all[exact] = nil
			}
		}
	}
	for name, member := range embedded {
		if _, hidden := all[name]; !hidden {
			all[name] = member
		}
	}
	return tagged
}

func (all fields) advice() string {
	if len(all) == 0 {
		return ""
	}
	return ": use " + strings.Join(slices.Sorted(maps.Keys(all)), ", ")
}

// elem returns what a t holds, if it is of one of the kinds.
func elem(t reflect.Type, kinds ...reflect.Kind) reflect.Type {
	if t != nil && slices.Contains(kinds, t.Kind()) {
		return t.Elem()
	}
	return nil
}
