package e2bapi

import (
	"encoding/json"

	"github.com/brig-sandbox/brig"
)

// bundleType is that of a display which holds all of an object's forms, or an exception, uncut.
const bundleType = "application/vnd.brig.bundle+json"

var resultFields = map[string]string{
	"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
	"image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf",
	"application/json": "json", "application/javascript": "javascript", "e2b/data": "data", "e2b/chart": "chart",
}

func (e *execution) show(d brig.Display) {
	if err := e.share.need(4 * int64(len(d.Text)+len(d.Bytes))); err != nil {
		e.fail("BrigError", "a result was dropped: "+err.Error(), "")
		return
	}
	var bundle struct {
		Main  bool
		Data  map[string]json.RawMessage
		Error *brig.Exception
	}
	forms := object{}
	switch {
	case d.MIME == bundleType && json.Unmarshal([]byte(d.Text), &bundle) == nil:
		if bundle.Error != nil {
			e.thrown = bundle.Error
			return
		}
		for mime, content := range bundle.Data {
			forms[mime] = content
		}
		var text string
		if json.Unmarshal(bundle.Data["text/plain"], &text) == nil {
			forms["text/plain"] = text
		}
	case d.MIME == "application/json" && json.Valid([]byte(d.Text)):
		forms[d.MIME] = json.RawMessage(d.Text)
	case len(d.Bytes) > 0:
		forms[d.MIME] = d.Bytes
	default:
		forms[d.MIME] = d.Text
	}
	e.result(bundle.Main, forms)
}

// result sends one object, whose forms are given by media type.
func (e *execution) result(main bool, forms object) {
	fields, extra := object{"is_main_result": main}, object{}
	for mime, content := range forms {
		if field := resultFields[mime]; field != "" {
			fields[field] = content
		} else {
			extra[mime], fields["extra"] = content, extra
		}
	}
	// E2B takes the quotes off a string.
	if text, _ := fields["text"].(string); len(text) >= 2 && (text[0] == '\'' || text[0] == '"') && text[len(text)-1] == text[0] {
		fields["text"] = text[1 : len(text)-1]
	}
	e.send("result", fields)
}
