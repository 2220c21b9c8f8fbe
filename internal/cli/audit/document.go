package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/receipt"
)

type object = map[string]any

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", receipt.ErrInvalid, fmt.Sprintf(format, args...))
}

// only reports whether a document has no member but these, and so claims nothing beside its receipts.
func only(doc object, names ...string) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(doc)), func(name string) bool { return !slices.Contains(names, name) })
}

// read verifies one JSON value of the file.
func (a *audit) read(doc object) error {
	result, inBatch := doc["result"].(object)
	switch {
	case inBatch && only(doc, "id", "result"):
		return a.read(result)
	case doc["id"] != nil && doc["error"] != nil && only(doc, "id", "error"):
		a.Errors++
		return nil
	case doc["receipts"] != nil && only(doc, "receipts"):
		var chain []brig.Receipt
		if err := convert(doc["receipts"], &chain); err != nil {
			return err
		}
		return a.addListing(chain)
	case doc["payload"] != nil && only(doc, "payloadType", "payload", "signatures"):
		doc = object{"receipt": doc}
	}
	var signed *brig.Receipt
	if err := convert(doc["receipt"], &signed); err != nil {
		return err
	}
	record, err := a.keys.Open(signed)
	switch {
	case err != nil:
		return err
	case only(doc, "receipt"):
		a.add(record, signed, false)
		return nil
	case record.Kind == receipt.Start && only(doc, "receipt", "id", "argv", "running", "exit_code", "signal", "stdout", "stderr", "dropped_bytes"):
		// The reply to a background start stands for its receipt, which vouches for no output.
		if stdout, stderr := doc["stdout"], doc["stderr"]; stdout != nil && stdout != "" || stderr != nil && stderr != "" {
			return invalid("the receipt of a background start does not cover its output")
		}
	case record.Report != nil:
		data, _ := json.Marshal(doc)
		_, err = a.keys.VerifyReport(data)
	default:
		var res brig.Result
		if err = convert(doc, &res); err == nil {
			_, err = a.keys.VerifyResult(&res)
		}
	}
	if err == nil {
		a.add(record, signed, record.Kind != receipt.Start)
	}
	return err
}

// convert decodes a value, and refuses the spellings that Go's decoder forgives, such as "VM" for "vm"
// and stray bits in base64: the next reader of the file may not.
func convert(from, into any) error {
	var again any
	data, _ := json.Marshal(from)
	if err := strictjson.UnmarshalOpen(data, into); err != nil {
		return invalid("%v", err)
	}
	data, _ = json.Marshal(into)
	if json.Unmarshal(data, &again) != nil || !sameText(again, from) {
		return invalid("a name, a tier or a base64 value is not spelled as brig wrote it")
	}
	return nil
}

func sameText(plain, given any) bool {
	switch plain := plain.(type) {
	case string:
		return plain == given || given == nil && plain == ""
	case []any:
		items, _ := given.([]any)
		return slices.EqualFunc(plain, items, sameText)
	case object:
		members, _ := given.(object)
		for name, value := range plain {
			if !sameText(value, members[name]) {
				return false
			}
		}
	}
	return true
}

// parse refuses an object that names a member twice, in any letter case. Parsers differ on which of the two
// counts, so one could be verified and the other believed.
func parse(data []byte) (doc object, err error) {
	if err = strictjson.UnmarshalUntyped(data, &doc); doc == nil && !errors.Is(err, strictjson.ErrNotUTF8) {
		return nil, errors.New("it is not a JSON object: give one result, or results as JSON Lines")
	} else if err != nil {
		return nil, invalid("%v", err)
	}
	return doc, nil
}
