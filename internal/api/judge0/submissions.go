package judge0

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// receive reads the body into v, and returns what is needed to check it.
func (a *API) receive(c *server.Call, v any) (w view, offer *brig.Info, err error) {
	body, err := c.ReadAll()
	if err == nil {
		err = decode(body, v)
	}
	if err == nil {
		w, err = viewIn(c.Request.URL.Query())
	}
	if err == nil {
		offer, err = a.runner.Offer(c.Context())
	}
	return w, offer, err
}

func (a *API) create(c *server.Call) (any, error) {
	var in input
	w, offer, err := a.receive(c, &in)
	if err != nil {
		return nil, err
	}
	s, wrong := a.check(&in, w.encoded, offer)
	if wrong != nil {
		return nil, c.Send(http.StatusUnprocessableEntity, wrong)
	}
	refs, err := a.accept(c.Context(), []*submission{s})
	if err != nil {
		return nil, err
	}
	r := refs[0]
	if !isSet(c.Request.URL.Query(), "wait") {
		return nil, c.Send(http.StatusCreated, map[string]string{"token": r.token})
	}
	c.Release()
	if err = a.await(c.Context(), r); err == nil {
		var shown []map[string]any
		if shown, err = a.show(c, w, r); err == nil {
			return nil, c.Send(http.StatusCreated, shown[0])
		}
	}
	// It has been accepted all the same, so the client needs its token.
	return nil, c.Send(http.StatusCreated, map[string]string{"token": r.token, "error": explain(err)})
}

func checkBatch(size int) error {
	if size < 1 || size > maxBatch {
		return invalid("a batch must have from 1 to %d submissions", maxBatch)
	}
	return nil
}

func (a *API) createBatch(c *server.Call) (any, error) {
	var in batch[json.RawMessage]
	w, offer, err := a.receive(c, &in)
	if err = cmp.Or(err, checkBatch(len(in.Submissions))); err != nil {
		return nil, err
	}
	var valid []*submission
	answers := make([]any, len(in.Submissions))
	for i, document := range in.Submissions {
		var one input
		if err := decode(document, &one); err != nil {
			answers[i] = complaints{"base": {explain(err)}}
		} else if s, wrong := a.check(&one, w.encoded, offer); wrong != nil {
			answers[i] = wrong
		} else {
			valid = append(valid, s)
		}
	}
	if valid == nil {
		return nil, c.Send(http.StatusUnprocessableEntity, answers)
	}
	refs, err := a.accept(c.Context(), valid)
	if err != nil {
		return nil, err
	}
	for i := range answers {
		if answers[i] == nil {
			answers[i], refs = map[string]string{"token": refs[0].token}, refs[1:]
		}
	}
	return nil, c.Send(http.StatusCreated, answers)
}

func own(c *server.Call, token string) ref {
	return ref{folderOf(caller.Who(c.Context())), strings.ToLower(strings.TrimSpace(token))}
}

// show returns nil for each submission that does not exist.
func (a *API) show(c *server.Call, w view, refs ...ref) ([]map[string]any, error) {
	size, needsInput := int64(0), w.needsInput()
	for _, r := range refs {
		if size += a.store.size(r, outFile); needsInput {
			size += a.store.size(r, inFile)
		}
	}
	if err := c.Hold(2 * size); err != nil {
		return nil, err
	}
	shown := make([]map[string]any, len(refs))
	for i, r := range refs {
		var s *submission
		v, err := a.store.verdict(r)
		if err == nil && needsInput {
			s, err = a.store.submission(r)
		}
		if err == nil {
			shown[i], err = w.of(r, s, v)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return shown, nil
}

func (a *API) showOne(c *server.Call, w view, r ref) (map[string]any, error) {
	shown, err := a.show(c, w, r)
	if err != nil {
		return nil, err
	}
	if shown[0] == nil {
		return nil, fault.Hint(fault.Refuse(brig.ErrNotFound, "Not Found"), "a submission is its caller's alone, and is kept for %s after it has run", a.store.keep)
	}
	return shown[0], nil
}

func (a *API) get(c *server.Call) (any, error) {
	w, err := viewIn(c.Request.URL.Query())
	if err != nil {
		return nil, err
	}
	return a.showOne(c, w, own(c, c.Request.PathValue("token")))
}

func (a *API) getBatch(c *server.Call) (any, error) {
	query := c.Request.URL.Query()
	var refs []ref
	for token := range strings.FieldsFuncSeq(cmp.Or(c.Request.Header.Get("Tokens"), query.Get("tokens")), func(r rune) bool { return r == ',' }) {
		refs = append(refs, own(c, token))
	}
	w, err := viewIn(query)
	if err = cmp.Or(err, checkBatch(len(refs))); err != nil {
		return nil, err
	}
	shown, err := a.show(c, w, refs...)
	return map[string]any{"submissions": shown}, err
}

func (a *API) list(c *server.Call) (any, error) {
	query := c.Request.URL.Query()
	page, badPage := strconv.Atoi(cmp.Or(query.Get("page"), "1"))
	size, badSize := strconv.Atoi(cmp.Or(query.Get("per_page"), "20"))
	if badPage != nil || badSize != nil || page < 1 || page > 1<<20 || size < 1 || size > maxBatch {
		return nil, invalid("page counts from 1, and per_page is from 1 to %d", maxBatch)
	}
	w, err := viewIn(query)
	if err != nil {
		return nil, err
	}
	refs := a.store.list(own(c, "").folder)
	shown, err := a.show(c, w, refs[min((page-1)*size, len(refs)):min(page*size, len(refs))]...)
	pages := max(1, (len(refs)+size-1)/size)
	meta := map[string]any{"current_page": page, "prev_page": orNull(page - 1), "next_page": nil, "total_pages": pages, "total_count": len(refs)}
	if page < pages {
		meta["next_page"] = page + 1
	}
	return map[string]any{"submissions": slices.DeleteFunc(shown, func(s map[string]any) bool { return s == nil }), "meta": meta}, err
}

func (a *API) remove(c *server.Call) (any, error) {
	r := own(c, c.Request.PathValue("token"))
	w, err := viewIn(c.Request.URL.Query())
	if err != nil {
		return nil, err
	}
	if v, err := a.store.verdict(r); err == nil && v.Status <= processing {
		return nil, invalid("submission cannot be deleted because its status is %d (%s)", v.Status, v.Status)
	}
	w.encoded = true // there is no second chance to read it
	shown, err := a.showOne(c, w, r)
	if err != nil {
		return nil, err
	}
	return shown, a.store.remove(r)
}
