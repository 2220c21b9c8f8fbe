package mirror

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
)

func reply(contentType, body string) *http.Response {
	return &http.Response{
		Request: httptest.NewRequest(http.MethodGet, "http://index.invalid/a/", nil),
		Header:  http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(strings.NewReader(body)),
	}
}

// Whatever an index holds, what is made of it is well formed.
func FuzzIndexes(f *testing.F) {
	f.Add(`{"files": [{"filename": "a-1.zip", "url": "x", "hashes": {"md5": "0"}, "core-metadata": true}]}`)
	f.Add(`<a href="a-1.zip#sha256=0" data-yanked>`)
	f.Add(`{"name": "a", "versions": {"1.0.0": {"dist": {"tarball": "x", "shasum": "0"}}, "2": null}}`)
	f.Add(`{"name": "a", "vers": "1", "cksum": "0", "deps": [{"registry": "sparse+http://index.invalid/"}]}`)
	f.Add("Acquire-By-Hash: yes\nSHA256:\n 0 1 main/Packages\n\nPackage: a\nFilename: pool/a_1_all.deb\nSHA256: 0")
	f.Fuzz(func(t *testing.T, text string) {
		var listing, project, packument, filled bytes.Buffer
		for _, contentType := range []string{simpleJSON, "text/html"} {
			project.Reset()
			if convertProject("a", reply(contentType, text), &listing, &project, io.Discard) == nil && !json.Valid(project.Bytes()) {
				t.Errorf("made %q", &project)
			}
		}
		if convertPackument("a", reply("", text), &listing, &packument) == nil {
			if fillAddress(&filled, &packument, "http://mirror"); !json.Valid(filled.Bytes()) {
				t.Errorf("made %q", &filled)
			}
		}
		_ = convertCrate(reply("", text), &listing, io.Discard)
		_ = listRelease(strings.NewReader(text), "http://index.invalid/", &listing)
		_ = listPackages(strings.NewReader(text), "", &listing)
		for line := range strings.Lines(listing.String()) {
			if strings.Count(line, "\t") != 3 {
				t.Errorf("listed %q", line)
			}
		}
	})
}

// Whatever a client asks for, the name that would go upstream stays within its place in a path.
func FuzzPaths(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.index)
		f.Add(sample.file)
	}
	m, err := New(Config{Offline: true})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, path string) {
		for _, ecosystem := range Ecosystems {
			m.Handler(ecosystem, func(p brig.Package, _ string) {
				if p.Refused == "" || strings.ContainsAny(p.Name, "?#%\\ \r\n\t") || strings.Contains("/"+p.Name+"/", "/../") {
					t.Errorf("noted %+v", p)
				}
			}).ServeHTTP(httptest.NewRecorder(), &http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}})
		}
	})
}

// Credentials are found only in a text that names their host.
func FuzzCredentials(f *testing.F) {
	f.Add("machine https://a.invalid/x login u password p default login v password q")
	f.Add("//a.invalid/:username=u\n//a.invalid/:_password=cA==\nglobal.index-url='x'")
	s := usable("https://a.invalid/x")[0]
	f.Fuzz(func(t *testing.T, text string) {
		settings := map[string]string{}
		readNpmrc(text, settings)
		_, _ = pipSetting(text, "index-url"), usable(text)
		if got := netrcAuthorization(text, s) + npmAuthorization(settings, s.url); got != "" && !strings.Contains(text, "$") && !strings.Contains(strings.ToLower(text), "a.invalid") {
			t.Errorf("got %q", got)
		}
	})
}
