package fusion

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// post has the token in the URL, as a trainer does.
func post(ctx context.Context, t *testing.T, url, token, body string) (status int, out reply) {
	t.Helper()
	req, err := http.NewRequestWithContext(ctx, "POST", strings.Replace(url, "//", "//brig:"+token+"@", 1)+"/run_code", strings.NewReader(body))
	testenv.Check(t, err)
	res, err := http.DefaultClient.Do(req)
	testenv.Check(t, err)
	defer res.Body.Close()
	testenv.Check(t, json.NewDecoder(res.Body).Decode(&out))
	return res.StatusCode, out
}

// A failing engine runs nothing, and succeeds once it returns no error.
type failing func() error

func (f failing) Run(context.Context, brig.Request) (*brig.Result, error) {
	if err := f(); err != nil {
		return nil, err
	}
	return &brig.Result{Status: brig.OK}, nil
}

func (failing) Ceilings() brig.Limits { return brig.Limits{} }

func serve(t *testing.T, a api) string {
	s := server.New(server.Config{Log: slog.New(slog.DiscardHandler), Check: func(string) (caller.Identity, error) {
		return caller.Identity{Name: "trainer"}, nil
	}})
	s.Handle(a.route())
	web := httptest.NewServer(s)
	t.Cleanup(web.Close)
	return web.URL
}

const brief = `{"language": "python", "code": "1", "compile_timeout": 0.01, "run_timeout": 0.01}`

func TestABusyDaemonKeepsTheTrainerWaiting(t *testing.T) {
	var heard, tries atomic.Int64
	url := serve(t, api{patience: time.Minute, engine: failing(func() error {
		if tries.Add(1) < 3 || heard.Load() < 2 {
			return fault.Refuse(brig.ErrAtCapacity, "full")
		}
		return nil
	})})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error {
		heard.Add(1)
		return nil
	}})
	if status, out := post(ctx, t, url, "any", brief); status != 200 || out.Status != success {
		t.Errorf("got %d and %+v", status, out)
	}
}

func TestBrigsFailureIsNeverTheCodes(t *testing.T) {
	for kind, want := range map[*brig.Error]int{
		brig.ErrAtCapacity: 504, brig.ErrInternal: 504, brig.ErrDisabled: 504, brig.ErrUnsupported: 422, brig.ErrInvalidRequest: 400,
	} {
		url := serve(t, api{engine: failing(func() error { return fault.New(kind, "the cause") })})
		if status, out := post(t.Context(), t, url, "any", brief); status != want || out.Status != sandboxError || out.Run != nil || out.Message != "the cause" {
			t.Errorf("%s: got %d and %+v", kind.Code, status, out)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(brief))
	f.Add([]byte(`{"language": "java", "stdin": null, "memory_limit_MB": -1, "files": {"a": "", "b": null}, "fetch_files": ["[*\\x80"]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, req, err := parse(body)
		if err != nil && !brig.NothingRan(err) || err == nil && (req.Limits.Wall <= 0 || req.Limits.MemoryBytes < 0) {
			t.Errorf("got %+v and %v", req.Limits, err)
		}
	})
}
