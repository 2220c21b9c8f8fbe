package broker

import (
	"bytes"
	"errors"
	"mime"
	"mime/multipart"
	"strings"
	"testing"
)

const (
	formData    = "multipart/form-data; "
	named       = "Content-Disposition: form-data; name="
	methodField = named + `"_method"`
)

func formPart(boundary, headers string) string {
	return "--" + boundary + "\r\n" + headers + "\r\n\r\nDELETE\r\n"
}

func onePart(headers string) string { return formPart("b", headers) + "--b--\r\n" }

// twoBoundaries has a harmless part under the outer boundary, and the method's under the inner.
func twoBoundaries(outer, inner string) string {
	return formPart(outer, named+"a") + formPart(inner, methodField) + "--" + inner + "--\r\n--" + outer + "--\r\n"
}

// Where a name starts with a server's, PHP 8.5, Rack 2.2 or Rack 3.2 finds _method and mime/multipart does not.
var multipartCases = map[string]struct {
	params, body string
	want         error
}{
	"similar names":    {"boundary=b", onePart(named + `"payment_method"; filename="résumé _method.txt"`), nil},
	"word in content":  {"boundary=b", "--b\r\n" + named + "a\r\n\r\n" + methodField + "\r\n\r\n\x00\xff\r\n--b--", nil},
	"no parts":         {"boundary=b", "--b--\r\n", nil},
	"browser boundary": {"boundary=--FormBoundary1", formPart("--FormBoundary1", named+"a") + "----FormBoundary1--", nil},
	"bare LF":          {`charset=utf-8; boundary="==1=="`, "--==1==\nContent-Type: text/plain\n\nx\n--==1==--\n", nil},

	"second part":    {"boundary=b", formPart("b", named+"a") + onePart(methodField), errOverride},
	"attachment":     {"boundary=b", onePart("Content-Disposition: attachment; name=_method"), errOverride},
	"content id":     {"boundary=b", onePart("Content-ID: _method"), errOverride},
	"escaped name":   {"boundary=b", onePart(named + `"_me\thod"`), errOverride},
	"encoded name":   {"boundary=b", onePart("Content-Disposition: form-data; name*=utf-8''%5Fmethod"), errOverride},
	"two names":      {"boundary=b", onePart(named + "a; name=_method"), errPartHeaders},
	"continued line": {"boundary=b", onePart(named + "_me\r\nthod"), errPartHeaders},
	"cut short":      {"boundary=b", formPart("b", named+"a"), errDelimiters},
	"no boundary":    {"", "_method=DELETE", errBoundary},

	"PHP: single quotes":       {"boundary=b", onePart(named + "'_method'"), errOverride},
	"PHP: epilogue":            {"boundary=b", onePart(named+"a") + onePart(methodField), errDelimiters},
	"PHP: long line":           {"boundary=b", onePart("X: " + strings.Repeat("a", 5117) + methodField), errPartHeaders},
	"PHP: similar parameter":   {"xboundary=c; boundary=b", twoBoundaries("b", "c"), errBoundary},
	"PHP: word in a parameter": {`BOUNDARY=b; x="boundary"; y=c`, twoBoundaries("b", "c"), errBoundary},
	"PHP: encoded boundary":    {"boundary=c; boundary*=utf-8''b", twoBoundaries("b", "c"), errBoundary},
	"Rack: name beside name*":  {"boundary=b", onePart(named + "_method; name*=utf-8''a"), errOverride},
	"Rack: name in a name":     {"boundary=b", onePart(named + `"a; name=_method"`), errOverride},
	"Rack: header in a header": {"boundary=b", onePart("X: " + methodField), errOverride},
	"Rack: mixed line ends":    {"boundary=b", onePart("X: a\n\n" + methodField), errPartHeaders},
	"Rack: no headers":         {"boundary=b", onePart("\r\n" + methodField), errPartHeaders},
	"Rack: comma in boundary":  {`boundary="b,c"`, twoBoundaries("b,c", "b"), errBoundary},
	"Rack: read as a form":     {"boundary*=utf-8''b", formPart("b", named+"a") + "&_method=DELETE&\r\n--b--", errBoundary},
}

func TestMultipartIsReadInOneWay(t *testing.T) {
	for name, c := range multipartCases {
		if err := checkBody(formData+c.params, []byte(c.body)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func FuzzMultipart(f *testing.F) {
	for _, c := range multipartCases {
		f.Add(c.params, []byte(c.body))
	}
	f.Fuzz(func(t *testing.T, params string, body []byte) {
		if checkBody(formData+params, body) != nil {
			return
		}
		_, parsed, err := mime.ParseMediaType(formData + params)
		if err != nil {
			t.Fatal(err)
		}
		parts := multipart.NewReader(bytes.NewReader(body), parsed["boundary"])
		for part, err := parts.NextRawPart(); err == nil; part, err = parts.NextRawPart() {
			if overridesMethod(part.FormName()) {
				t.Fatalf("a part is named %q", part.FormName())
			}
		}
	})
}
