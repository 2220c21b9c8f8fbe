package broker

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
)

func TestOverlappingRunsListEachCallOnce(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	r := newRig(t, Definition{}, func(_ http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/slow" {
			close(arrived)
			<-release
		}
	})
	endOlder := r.end
	r.begin()
	r.want("", "POST /a")
	slow := r.dial()
	slow.write(request("GET /slow"))
	r.await("the call arrived", arrived)
	r.equal("the newer run's calls", r.end(), []brig.Call{{Grant: "api", Method: "POST", Route: "POST /**", Status: 200}})
	close(release)
	res, err := http.ReadResponse(slow.in, nil)
	r.check(err)
	res.Body.Close()
	r.equal("the call that outlasted a run", res.StatusCode, 200)
	r.want("", "HEAD /b")
	r.equal("the older run's calls", endOlder(), []brig.Call{
		{Grant: "api", Method: "GET", Route: "GET /**", Status: 200}, {Grant: "api", Method: "HEAD", Route: "HEAD /**", Status: 200},
	})
	r.want("closed", "GET /c")
}

func TestALongRunsCredentialIsStillLookedFor(t *testing.T) {
	made := 0
	r := newRig(t, Definition{Credential: Credential{Source: func(context.Context, Run) (Token, error) {
		made++
		return Token{testToken[:10] + string(rune('a'+made)) + testToken[10:], time.Time{}}, nil
	}}}, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, req.Header.Get("Authorization"))
	})
	for range 2 * rememberedTokens {
		r.begin()
		r.end()
	}
	r.want("leak", "GET /echo")
}

func TestAConnectionIsNotKeptAfterHEAD(t *testing.T) {
	r := newRig(t, Definition{}, nil)
	for method, closes := range map[string]bool{"HEAD": true, "GET": false} {
		r.want("", method+" /a")
		r.equal(method+" closes its connection", r.last().Close, closes)
	}
}
