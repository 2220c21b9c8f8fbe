//go:build linux

package client_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/secure-systems-lab/go-securesystemslib/signerverifier"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/receipt"
)

// between returns a client whose calls pass through handle, which may send them on to the daemon.
func between(t *testing.T, d *daemontest.Daemon, handle func(w http.ResponseWriter, body string, send func(string) string), options ...client.Option) *client.Client {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handle(w, string(must(io.ReadAll(r.Body))), func(body string) string {
			req := must(http.NewRequest(r.Method, d.URL+r.RequestURI, strings.NewReader(body)))
			req.Header = r.Header
			reply := must(http.DefaultClient.Do(req))
			defer reply.Body.Close()
			return string(must(io.ReadAll(reply.Body)))
		})
	}))
	t.Cleanup(proxy.Close)
	behind := *d
	behind.URL = proxy.URL
	return must(behind.Client(options...))
}

func swap(from, to string) func(string) string { return strings.NewReplacer(from, to).Replace }

func altering(t *testing.T, d *daemontest.Daemon, request, reply func(string) string) *client.Client {
	return between(t, d, func(w http.ResponseWriter, body string, send func(string) string) {
		_, _ = io.WriteString(w, reply(send(request(body))))
	})
}

func TestAlteredRequestsAndRepliesAreCaught(t *testing.T) {
	t.Parallel()
	d, _ := native(t, "")
	same := swap("", "")
	plain, live, high := shell("echo 42"), shell("echo 42"), shell("echo 42")
	live.Live.Stdout, high.MinimumIsolation = io.Discard, brig.TierVM
	for _, req := range []brig.Request{plain, live} {
		if res := must(altering(t, d, same, same).Run(t.Context(), req)); res.Stdout != "42\n" {
			t.Fatalf("got %+v", res)
		}
	}
	for _, c := range []struct {
		req            brig.Request
		request, reply func(string) string
		kind           error
		text           string
	}{
		{plain, swap("42", "43"), same, receipt.ErrInvalid, "argv"},
		{plain, same, swap(`"42\n"`, `"43\n"`), receipt.ErrInvalid, "stdout"},
		{plain, same, swap(`"container"`, `"vm"`), receipt.ErrInvalid, "tier"},
		{plain, same, swap(`"receipt"`, `"later"`), receipt.ErrInvalid, "no receipt"},
		{live, same, swap(`{"text":"42`, `{"text":"43`), receipt.ErrInvalid, "streamed"},
		{live, same, func(s string) string { return s[:strings.Index(s, "event: result")] }, brig.ErrInternal, "cut short"},
		{high, swap(`"vm"`, `"none"`), same, brig.ErrInsufficientIsolation, "below the floor"},
		{high, swap(`"vm"`, `"none"`), swap(`"container"`, `"vm"`), receipt.ErrInvalid, "tier"},
	} {
		_, err := altering(t, d, c.request, c.reply).Run(t.Context(), c.req)
		wantError(t, err, c.kind, c.text, false)
	}
	must(altering(t, d, same, swap(`"exit_code"`, `"a_later_field":1,"exit_code"`)).Run(t.Context(), plain))
}

func TestAlteredSessionsAreCaught(t *testing.T) {
	t.Parallel()
	d, _ := native(t, "")
	ctx, same := t.Context(), swap("", "")
	_, err := altering(t, d, swap(`"vm"`, `"none"`), same).OpenSession(ctx, brig.SessionRequest{MinimumIsolation: brig.TierVM})
	wantError(t, err, brig.ErrInsufficientIsolation, "below the floor", true)

	var first atomic.Pointer[string]
	s := must(altering(t, d, swap("good", "evil"), func(reply string) string {
		if strings.Contains(reply, "record_sha256") && !first.CompareAndSwap(nil, &reply) {
			return *first.Load()
		}
		return reply
	}).OpenSession(ctx, brig.SessionRequest{}))
	check(t, s.WriteFile(ctx, "a", strings.NewReader("fine")))
	wantError(t, s.WriteFile(ctx, "a", strings.NewReader("good")), receipt.ErrInvalid, "not of this write", false)
	must(s.Run(ctx, shell("true")))
	_, err = s.Run(ctx, shell("true"))
	wantError(t, err, receipt.ErrInvalid, "earlier call", false)
}

func TestAFailureCannotPassForSuccess(t *testing.T) {
	t.Parallel()
	d, direct := native(t, "")
	ctx := t.Context()
	honest := must(direct.OpenSession(ctx, brig.SessionRequest{}))
	s := must(altering(t, d, swap("", ""), func(reply string) string {
		if !strings.Contains(reply, "not_found") {
			return reply
		}
		chain := must(honest.Receipts(ctx))
		return string(must(json.Marshal(map[string]any{"receipt": chain[len(chain)-1]})))
	}).Session(ctx, honest.ID(), ""))
	check(t, s.WriteFile(ctx, "a", strings.NewReader("x")))
	check(t, s.Remove(ctx, "a"))
	wantError(t, s.Remove(ctx, "a"), receipt.ErrInvalid, "this remove failed", false)
}

func TestAlteredDisplaysAreCaught(t *testing.T) {
	t.Parallel()
	d, _ := native(t, "")
	req := brig.Request{Language: "python", Code: "class A:\n def _repr_html_(self): return 'good'\ndisplay(A())"}
	req.Live.Display = func(brig.Display) {}
	for _, shown := range []string{"good", "evil"} {
		c := altering(t, d, swap("", ""), func(reply string) string { return strings.Replace(reply, `"good"`, `"`+shown+`"`, 1) })
		if _, err := must(c.OpenSession(t.Context(), brig.SessionRequest{})).Run(t.Context(), req); shown == "good" {
			check(t, err)
		} else {
			wantError(t, err, receipt.ErrInvalid, "streamed displays", false)
		}
	}
}

func TestPinning(t *testing.T) {
	d, pinned := native(t, "")
	unpinned := must(client.New(d.URL+"/", client.WithToken(d.Token+"\r\n")))
	must(unpinned.Run(t.Context(), shell("true")))
	if !pinned.Pinned() || unpinned.Pinned() {
		t.Error("Pinned is wrong")
	}
	other, file := keys.Generate().PublicPEM(), filepath.Join(t.TempDir(), "keys.pem")
	check(t, os.WriteFile(file, []byte(other+d.PublicKey), 0o600))
	t.Setenv("BRIG_URL", d.URL)
	t.Setenv("BRIG_TOKEN", d.Token)
	t.Setenv("BRIG_PUBLIC_KEY", file)
	must(must(client.New("")).Run(t.Context(), shell("true")))
	t.Setenv("BRIG_PUBLIC_KEY", other)
	_, err := must(client.New("")).Run(t.Context(), shell("true"))
	wantError(t, err, receipt.ErrInvalid, "not among the trusted keys", false)
	t.Setenv("BRIG_PUBLIC_KEY", file+".absent")
	_, err = client.New("")
	wantError(t, err, brig.ErrInvalidRequest, "BRIG_PUBLIC_KEY", true)
}

func TestAnIndependentDSSELibraryAcceptsReceipts(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	signed := must(c.Run(t.Context(), shell("true"))).Receipt
	block, _ := pem.Decode([]byte(d.PublicKey))
	public := must(x509.ParsePKIXPublicKey(block.Bytes)).(ed25519.PublicKey)
	verifier := must(dsse.NewEnvelopeVerifier(must(signerverifier.NewED25519SignerVerifierFromSSLibKey(&signerverifier.SSLibKey{
		KeyID: fmt.Sprintf("%x", sha256.Sum256(public)), KeyVal: signerverifier.KeyVal{Public: fmt.Sprintf("%x", []byte(public))},
	}))))
	for _, valid := range []bool{true, false} {
		var envelope dsse.Envelope
		check(t, json.Unmarshal(must(json.Marshal(signed)), &envelope))
		if _, err := verifier.Verify(t.Context(), &envelope); (err == nil) != valid {
			t.Errorf("want valid = %t, got %v", valid, err)
		}
		signed.Payload = bytes.Replace(signed.Payload, []byte("container"), []byte("vm"), 1)
	}
}
