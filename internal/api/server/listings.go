package server

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
)

// listings keeps the JSON of the sessions that were listed lately. Most are idle, and encoding is most of a listing's cost.
type listings struct {
	mu    sync.Mutex
	known map[string]*listed
}

type listed struct {
	info brig.SessionInfo
	json []byte
}

// What listings keeps. Once it is full, it starts again.
const mostListed, largestListed = 4096, 2 << 10

func (l *listings) encode(c *Call, list []brig.SessionInfo) (_ *spooljson.Document, err error) {
	defer c.spool.Release()
	parts := append(make([][]byte, 0, 2*len(list)+2), []byte(`{"sessions":[`))
	for i, comma := 0, []byte(","); i < len(list); i++ {
		text, err := l.of(&list[i])
		if err != nil {
			return nil, err
		}
		if i > 0 {
			parts = append(parts, comma)
		}
		parts = append(parts, text)
	}
	return spooljson.Verbatim(c.spool, slices.Concat(append(parts, []byte("]}\n"))...))
}

func (l *listings) of(info *brig.SessionInfo) ([]byte, error) {
	l.mu.Lock()
	last := l.known[info.ID]
	if l.mu.Unlock(); last != nil && same(&last.info, info) {
		return last.json, nil
	}
	text, err := json.Marshal(info)
	if err == nil && len(text) <= largestListed {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.known == nil || len(l.known) >= mostListed {
			l.known = map[string]*listed{}
		}
		l.known[info.ID] = &listed{*info, text}
	}
	return text, err
}

// same must compare every field, which a test sees to.
func same(a, b *brig.SessionInfo) bool {
	return a.ID == b.ID && a.Caller == b.Caller && a.Owner == b.Owner && a.Tier == b.Tier && a.State == b.State && a.Limits == b.Limits &&
		a.Image == b.Image && a.Writable == b.Writable && a.Persist == b.Persist && a.Restored == b.Restored && a.Keeps == b.Keeps &&
		a.Pauses == b.Pauses && a.Reason == b.Reason && a.Detail == b.Detail &&
		a.Opened.Equal(b.Opened) && a.Deadline.Equal(b.Deadline) && a.RetainedUntil.Equal(b.RetainedUntil) && a.Ended.Equal(b.Ended) &&
		(a.Usage == b.Usage || a.Usage != nil && b.Usage != nil && *a.Usage == *b.Usage) &&
		slices.Equal(a.Grants, b.Grants) && slices.Equal(a.Networks, b.Networks) && maps.Equal(a.Labels, b.Labels)
}
