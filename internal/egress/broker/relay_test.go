package broker

import (
	"bufio"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func gzipped(text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func TestReplyHeadersHideTheAddress(t *testing.T) {
	r := newRig(t, Definition{BaseURL: "/v1", ReplyHeaders: []string{"X-Listed", "X-Self"}}, func(w http.ResponseWriter, req *http.Request) {
		self := "http://" + req.Host
		for name, value := range map[string]string{
			"X-Listed": "yes", "X-Unlisted": "no", "Set-Cookie": "a=b", "X-Self": url.QueryEscape(self), "Etag": `"7"`,
			"Link": "<" + self + `/v1/a?page=2>; rel="next", <` + self + `/admin>; rel="up", <https://other.test/>; rel="help"`,
		} {
			w.Header().Set(name, value)
		}
		http.Redirect(w, req, self+"/v1/b?x=1", http.StatusSeeOther)
	})
	res := r.want("", "GET /a")
	res.Header.Del("Date")
	r.equal("headers", res.Header, http.Header{
		"X-Listed": {"yes"}, "Etag": {`"7"`}, "Location": {"/b?x=1"}, "Link": {`<http://box/a?page=2>; rel="next"`}, "Content-Length": {"0"},
	})
}

func TestReplyWithTheCredentialIsWithheld(t *testing.T) {
	written := func(encode func(string) string) func(http.ResponseWriter, string) {
		return func(w http.ResponseWriter, text string) { fmt.Fprint(w, encode(text)) }
	}
	inBase64 := func(prefix string) func(http.ResponseWriter, string) {
		return written(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(prefix + s + "!")) })
	}
	for name, echo := range map[string]func(http.ResponseWriter, string){
		"plain":    written(func(s string) string { return "you sent " + s }),
		"late":     written(func(s string) string { return strings.Repeat(" ", 32<<10-5) + s }),
		"url":      written(url.QueryEscape),
		"json":     written(func(s string) string { return strings.ReplaceAll(s, "/", `\/`) }),
		"base64/0": inBase64(""), "base64/1": inBase64("a"), "base64/2": inBase64("ab"),
		"header": func(w http.ResponseWriter, text string) { w.Header().Set("Etag", text) },
		"gzip": func(w http.ResponseWriter, text string) {
			w.Header().Set("Content-Encoding", "gzip")
			fmt.Fprint(w, gzipped(text))
		},
		"chunks": func(w http.ResponseWriter, text string) {
			for _, c := range text {
				flush(w, string(c))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Definition{}, func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				echo(w, req.URL.Path[1:])
			})
			r.want("", "GET /"+strings.Replace(testToken, "5", "x", 1))
			r.equal("status", r.want("leak", "GET /"+testToken).StatusCode, 502)
			r.want("ended", "GET /a")
			r.equal("listed", r.end()[1].Refused, "leak")
			r.begin()
			r.want("ended", "GET /a")
		})
	}
}

func TestUncheckableReplyIsRefused(t *testing.T) {
	r := newRig(t, Definition{}, func(w http.ResponseWriter, req *http.Request) {
		w.Header()["Content-Encoding"] = strings.Split(req.URL.Path[1:], "/")
		fmt.Fprint(w, gzipped("text"))
	})
	r.equal("gzip", r.want("", "GET /gzip").text, "text")
	r.want("encoding", "GET /br")
	r.want("encoding", "GET /gzip/gzip")
}

// streamer returns a rig whose API sends each piece as the test gives it, and the reply's body.
func streamer(t *testing.T, contentType string) (*rig, chan<- string, *bufio.Reader) {
	pieces := make(chan string)
	r := newRig(t, Definition{Budget: Budget{Timeout: patience}}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		flush(w, "")
		for piece := range pieces {
			flush(w, piece)
		}
	})
	return r, pieces, bufio.NewReader(r.open(r.dial(), request("GET /a")).Body)
}

func TestStreamsStream(t *testing.T) {
	for _, contentType := range []string{"text/event-stream", "text/plain"} {
		r, pieces, body := streamer(t, contentType)
		for _, event := range []string{"data: one\n", "data: two\n"} {
			pieces <- event
			line, err := body.ReadString('\n')
			r.check(err)
			r.equal("event", line, event)
		}
		pieces <- "tail"
		close(pieces)
		rest, err := io.ReadAll(body)
		r.check(err)
		r.equal("the rest", string(rest), "tail")
		r.equal("refused", r.end()[0].Refused, "")
	}
}

func TestStreamIsCutBeforeTheCredential(t *testing.T) {
	for cut := 1; cut < len(testToken); cut += 7 {
		r, pieces, body := streamer(t, "text/event-stream")
		pieces <- "data: " + testToken[:cut]
		_, err := body.ReadString(' ')
		r.check(err)
		pieces <- testToken[cut:] + "\n"
		close(pieces)
		rest, err := io.ReadAll(body)
		r.equal("the rest", []any{string(rest), err}, []any{"", io.ErrUnexpectedEOF})
		r.want("ended", "GET /a")
		r.equal("refused", r.end()[0].Refused, "leak")
	}
}

func TestHoldingBackConfirmsNoGuess(t *testing.T) {
	s := newScanner([]string{testToken})
	right, wrong := s.unsure([]byte("echo: "+testToken[:9])), s.unsure([]byte("echo: zzzzzzzzz"))
	if right != 9 || wrong != 9 {
		t.Errorf("a right guess holds back %d bytes, and a wrong one %d", right, wrong)
	}
}
