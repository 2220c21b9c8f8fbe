package receipt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

// VerifyReport checks the JSON of a judgement or of an exam's result against the receipt in it.
// It compares the members that Record.Report holds; others are not vouched for.
func (k *Keys) VerifyReport(document []byte) (*Record, error) {
	var carrier struct {
		Receipt *brig.Receipt `json:"receipt"`
	}
	var got, want any
	if err := cmp.Or(strictjson.UnmarshalOpen(document, &carrier), strictjson.UnmarshalUntyped(document, &got)); err != nil {
		return nil, invalid("the document is not a JSON object with a receipt: %v", err)
	}
	record, err := k.Open(carrier.Receipt)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(record.Report, &want) != nil {
		return nil, invalid("the receipt is of kind %.40q, which has no report", record.Kind)
	}
	if where, differs := difference(want, got); differs {
		return nil, invalid("the %s's %s is not what the receipt records", record.Kind, strings.TrimPrefix(where, "."))
	}
	return record, nil
}

// difference finds a place where got does not hold what want does. A null in want asks for absence, and
// a member X_sha256 that got lacks is the digest of got's text X.
func difference(want, got any) (where string, differs bool) {
	switch want := want.(type) {
	case map[string]any:
		members, ok := got.(map[string]any)
		if !ok {
			return "", true
		}
		for _, name := range slices.Sorted(maps.Keys(want)) {
			member, present := members[name]
			if stem, hashed := strings.CutSuffix(name, "_sha256"); hashed {
				if text, isText := members[stem].(string); isText || !present && members[stem] == nil {
					if want[name] != dsse.Sum([]byte(text)) {
						return "." + stem, true
					}
					if !present {
						continue
					}
				}
			}
			if where, differs := difference(want[name], member); differs {
				return "." + name + where, true
			}
		}
		return "", false
	case []any:
		items, ok := got.([]any)
		if !ok || len(items) != len(want) {
			return "", true
		}
		for i := range want {
			if where, differs := difference(want[i], items[i]); differs {
				return fmt.Sprintf("[%d]%s", i, where), true
			}
		}
		return "", false
	}
	return "", want != got
}
