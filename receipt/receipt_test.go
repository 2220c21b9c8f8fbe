package receipt_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/receipt"
)

// stored joins the two files, but for the lineages.
func stored(t testing.TB) (vectors, *receipt.Keys) {
	t.Helper()
	v, keys := storedIn(t, vectorFile)
	more, _ := storedIn(t, snapshotVectorFile)
	maps.Copy(v.Runs, more.Runs)
	for _, c := range more.Chains {
		for i := range c.Links {
			c.Links[i] += len(v.Links)
		}
	}
	v.Changes, v.Links, v.Chains = append(v.Changes, more.Changes...), append(v.Links, more.Links...), append(v.Chains, more.Chains...)
	return v, keys
}

func storedIn(t testing.TB, file string) (v vectors, keys *receipt.Keys) {
	t.Helper()
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &v)
	}
	if err == nil {
		keys, err = receipt.ParseKeys([]byte(v.PublicKey))
	}
	if err != nil {
		t.Fatal(err)
	}
	return v, keys
}

func recode[T any](t *testing.T, from any) (into T) {
	t.Helper()
	data, _ := json.Marshal(from)
	if err := json.Unmarshal(data, &into); err != nil {
		t.Fatal(err)
	}
	return into
}

func set(node any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if i, err := strconv.Atoi(path[0]); err == nil {
		node.([]any)[i] = set(node.([]any)[i], path[1:], value)
	} else {
		members := node.(map[string]any)
		members[path[0]] = set(members[path[0]], path[1:], value)
	}
	return node
}

func wantValid(t *testing.T, what string, valid bool, err error) {
	t.Helper()
	if valid && err != nil || !valid && !errors.Is(err, receipt.ErrInvalid) {
		t.Errorf("%s: want valid = %t, got %v", what, valid, err)
	}
}

func TestRunVectors(t *testing.T) {
	v, keys := stored(t)
	other, _ := receipt.ParseKeys([]byte(v.OtherKey))
	both, _ := receipt.ParseKeys([]byte(v.OtherKey + v.PublicKey))
	for name, run := range v.Runs {
		for trusted, valid := range map[*receipt.Keys]bool{keys: true, both: true, other: false, {}: false} {
			_, err := trusted.VerifyRun(run.Request, &run.Result)
			wantValid(t, name, valid, err)
		}
	}
	for _, c := range v.Changes {
		run := recode[runVector](t, set(recode[any](t, v.Runs[c.Run]), strings.Split(c.Path, "."), c.Value))
		_, err := keys.VerifyRun(run.Request, &run.Result)
		wantValid(t, c.Run+": "+c.Path, c.Valid, err)
	}
}

// A field that is added to a request or a result must be covered, and get a vector.
func TestEveryFieldIsCovered(t *testing.T) {
	v, _ := stored(t)
	for prefix, typ := range map[string]reflect.Type{"request.": reflect.TypeFor[brig.Request](), "result.": reflect.TypeFor[brig.Result]()} {
		for f := range typ.Fields() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			changed := func(c change) bool { return !c.Valid && strings.HasPrefix(c.Path+".", prefix+name+".") }
			if name != "-" && !slices.ContainsFunc(v.Changes, changed) {
				t.Errorf("no vector shows that a change of %s%s is noticed", prefix, name)
			}
		}
	}
}

func TestChainVectors(t *testing.T) {
	v, keys := stored(t)
	for _, c := range v.Chains {
		var chain []brig.Receipt
		for _, i := range c.Links {
			chain = append(chain, v.Links[i])
		}
		_, err := keys.VerifyChain(chain)
		wantValid(t, c.Name, c.Whole, err)
		_, err = keys.VerifyOpenChain(chain)
		wantValid(t, c.Name+", open", c.Open, err)
	}
}

func TestAnyChangedByteOfAReceiptFails(t *testing.T) {
	v, keys := stored(t)
	r := v.Runs["plain"].Result.Receipt
	for _, part := range [][]byte{r.Payload, r.Signatures[0].Sig} {
		for i := range part {
			part[i] ^= 1
			_, err := keys.Open(r)
			wantValid(t, fmt.Sprint("byte ", i), false, err)
			part[i] ^= 1
		}
	}
	_, err := keys.Open(r)
	wantValid(t, "unchanged", true, err)
}

func TestAnotherVersionIsRefused(t *testing.T) {
	v, keys := stored(t)
	_, err := keys.Open(signer.Sign(bytes.Replace(v.Links[0].Payload, []byte("receipt/v1"), []byte("receipt/v2"), 1)))
	if err == nil || !strings.Contains(err.Error(), "receipt/v2") {
		t.Errorf("got %v", err)
	}
}

func TestListsAreNetstrings(t *testing.T) {
	got := receipt.DescribeRequest(brig.Request{Argv: []string{"é", ""}, Env: map[string]string{"b": "2", "a": "1"}})
	if got.Argv.SHA256 != dsse.Sum([]byte("2:é,0:,")) || got.Env != dsse.Sum([]byte("1:a,1:1,1:b,1:2,")) {
		t.Errorf("got %+v", got)
	}
}

func TestSizeIsBoundedAndHiddenItemsStillCount(t *testing.T) {
	_, keys := stored(t)
	req := brig.Request{Language: "c"}
	for i := range 10_000 {
		req.Files = append(req.Files, brig.File{Path: fmt.Sprint("f", i), Text: "x"})
	}
	run := signedRun(req, brig.Result{Files: req.Files}, nil)
	if size := len(run.Result.Receipt.Payload); size > 64<<10 {
		t.Errorf("the payload has %d bytes", size)
	}
	_, err := keys.VerifyRun(req, &run.Result)
	wantValid(t, "unchanged", true, err)
	req.Files[9_999].Text = "y"
	_, err = keys.VerifyRun(req, &run.Result)
	wantValid(t, "the last file changed", false, err)
}

func TestReport(t *testing.T) {
	_, keys := stored(t)
	report := `{"verdict":"WA","at":null,"code_sha256":"c","log_sha256":"` + dsse.Sum([]byte("hi")) + `","tests":[{"ms":1.5}]}`
	signed, _ := json.Marshal(sign(receipt.Record{Kind: "judgement", Report: json.RawMessage(report)}))
	document := `{"verdict":"WA","code_sha256":"c","log":"hi","tests":[{"ms":1.50,"note":"free"}],"receipt":` + string(signed) + `}`
	_, err := keys.VerifyReport([]byte(document))
	wantValid(t, "unchanged", true, err)
	for from, to := range map[string]string{
		`"WA"`: `"AC"`, `"hi"`: `"ho"`, `"log":"hi",`: ``, `1.50`: `1`, `"tests":[`: `"tests":[{"ms":1.5},`, `"c"`: `"d"`, `{"verdict"`: `{"at":1,"verdict"`,
		`"log":"hi"`: `"log":"ho","log_sha256":"` + dsse.Sum([]byte("hi")) + `"`,
	} {
		_, err := keys.VerifyReport([]byte(strings.Replace(document, from, to, 1)))
		wantValid(t, to, false, err)
	}
}

func TestParseKeys(t *testing.T) {
	v, _ := stored(t)
	for text, ok := range map[string]bool{
		"\uFEFF" + strings.ReplaceAll(v.PublicKey, "\n", "\r\n"): true,
		strings.TrimSpace(v.PublicKey):                           true,
		"":                                                       false,
		v.PublicKey + v.OtherKey[:60]:                            false,
		strings.Replace(v.PublicKey, "MCow", "MCox", 1): false,
	} {
		if _, err := receipt.ParseKeys([]byte(text)); (err == nil) != ok {
			t.Errorf("%q: %v", text, err)
		}
	}
}

// FuzzPayload signs whatever it is given, as a hostile daemon could with its own key.
func FuzzPayload(f *testing.F) {
	v, keys := stored(f)
	for _, r := range v.Links {
		f.Add(r.Payload)
	}
	f.Fuzz(func(_ *testing.T, payload []byte) {
		run := v.Runs["plain"]
		run.Result.Receipt = signer.Sign(payload)
		run.Result.RecordSHA256 = receipt.Digest(run.Result.Receipt)
		document, _ := json.Marshal(run.Result)
		_, _ = keys.VerifyRun(run.Request, &run.Result)
		_, _ = keys.VerifyChain([]brig.Receipt{v.Links[0], *run.Result.Receipt})
		_, _ = keys.VerifyReport(document)
		_, _ = receipt.ParseKeys(payload)
	})
}
