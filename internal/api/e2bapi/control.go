package e2bapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// envdVersion switches the SDKs' features on, up to streamed uploads. They refuse later ones themselves.
const envdVersion = "0.5.7"

// owned finds the caller's sandbox, and does not tell a stranger's from none.
func (a *api) owned(handler sandboxHandler) func(*server.Call) (any, error) {
	return func(c *server.Call) (any, error) {
		id := c.Request.PathValue("id")
		if s := a.find(id); s != nil && s.belongsTo(c.Context()) && s.alive() {
			return handler(c, s)
		}
		return nil, fault.Refuse(brig.ErrNotFound, "the sandbox %.80q was not found", id)
	}
}

func (s *sandbox) metadata() map[string]string {
	all := map[string]string{}
	maps.Copy(all, s.labels)
	all[tierKey], all[internetKey] = s.Tier().String(), "none"
	return all
}

func (s *sandbox) summary() object {
	info := s.described()
	return object{
		"sandboxID": s.ID(), "templateID": s.template, "alias": s.template, "clientID": "brig", "envdVersion": envdVersion,
		"state": "running", "startedAt": info.Opened.UTC(), "endAt": info.Deadline.UTC(), "metadata": s.metadata(),
		"cpuCount": runtime.NumCPU(), "memoryMB": info.Limits.MemoryBytes >> 20, "diskSizeMB": info.Limits.DiskBytes >> 20,
		"allowInternetAccess": false, "pausedRetentionSeconds": nil, "expiresAt": nil,
	}
}

// handOver adds the tokens to the summary.
func (s *sandbox) handOver(c *server.Call) object {
	out, t := s.summary(), s.issue(c.Request.Header.Get(apiKeyHeader))
	out["envdAccessToken"], out["trafficAccessToken"] = t.access, t.traffic
	return out
}

func describe(c *server.Call, s *sandbox) (any, error) {
	out := s.handOver(c)
	out["network"] = object{"allowPublicTraffic": false, "denyOut": []string{"0.0.0.0/0"}}
	out["lifecycle"] = object{"onTimeout": "kill", "autoResume": false}
	return out, nil
}

func kill(c *server.Call, s *sandbox) (any, error) {
	_, err := s.Close(c.Context())
	if err == nil {
		s.forget()
	}
	return noContent(c, err)
}

func setTimeout(c *server.Call, s *sandbox) (any, error) {
	var in struct {
		Timeout *int32 `json:"timeout"`
	}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	if in.Timeout == nil || *in.Timeout < 0 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "timeout must be a number of seconds, zero or more")
	}
	return noContent(c, s.SetLifetime(c.Context(), seconds(*in.Timeout)))
}

// connect only ever lengthens a sandbox's life.
func connect(c *server.Call, s *sandbox) (any, error) {
	var in struct {
		Timeout int32 `json:"timeout"`
	}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	if left := seconds(cmp.Or(in.Timeout, defaultTimeout)); left > time.Until(s.described().Deadline) {
		// An operator's ceiling that is below the default is no reason to refuse.
		if err := s.SetLifetime(c.Context(), left); err != nil && in.Timeout != 0 {
			return nil, err
		}
		if !s.alive() { // which also notes the new deadline
			return nil, errGone()
		}
	}
	return s.handOver(c), nil
}

// position orders sandboxes by age, and is the token of the page that follows one.
func (s *sandbox) position() string {
	return fmt.Sprintf("%020d-%s", s.described().Opened.UnixNano(), s.ID())
}

func (a *api) list(c *server.Call) (any, error) {
	query := c.Request.URL.Query()
	wanted, err := filter(query)
	limit, badLimit := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	if err != nil || badLimit != nil || limit < 1 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the list's metadata, startedAfter or limit is malformed")
	}
	direction, after := -1, query.Get("nextToken")
	if query.Get("order") == "asc" {
		direction = 1
	}
	own := slices.DeleteFunc(a.all(), func(s *sandbox) bool {
		return !s.belongsTo(c.Context()) || !s.alive() || !wanted(s) || after != "" && cmp.Compare(s.position(), after) != direction
	})
	slices.SortFunc(own, func(a, b *sandbox) int { return direction * cmp.Compare(a.position(), b.position()) })
	if len(own) > limit && strings.HasPrefix(c.Request.URL.Path, "/v2/") {
		own = own[:limit]
		c.Writer.Header().Set("X-Next-Token", own[limit-1].position())
	}
	page := make([]object, len(own))
	for i, s := range own {
		page[i] = s.summary()
	}
	return page, nil
}

func filter(query url.Values) (func(*sandbox) bool, error) {
	var since time.Time
	pairs, err := url.ParseQuery(query.Get("metadata"))
	if text := query.Get("startedAfter"); text != "" && err == nil {
		since, err = time.Parse(time.RFC3339, text)
	}
	// The SDKs escape each key and value once more.
	unescape := func(text string) string {
		if plain, err := url.PathUnescape(text); err == nil {
			return plain
		}
		return text
	}
	running := !query.Has("state") || strings.Contains(strings.Join(query["state"], ","), "running")
	return func(s *sandbox) bool {
		metadata := s.metadata()
		for key := range pairs {
			if value, ok := metadata[unescape(key)]; !ok || value != unescape(pairs.Get(key)) {
				return false
			}
		}
		return running && !s.described().Opened.Before(since) && cmp.Or(query.Get("template"), s.template) == s.template
	}, err
}
