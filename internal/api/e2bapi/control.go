package e2bapi

import (
	"cmp"
	"errors"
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

// envdVersion switches the SDKs' features on, up to a watcher's options. They refuse later ones themselves.
const envdVersion = "0.6.4"

// owned finds the caller's sandbox. Such a call does not say who its owner is.
func (a *api) owned(handler sandboxHandler) func(*server.Call) (any, error) {
	return func(c *server.Call) (any, error) {
		ctx, id := c.Context(), c.Request.PathValue("id")
		s, err := a.find(ctx, id, "")
		if errors.Is(err, brig.ErrNotFound) {
			all, listErr := a.runner.Sessions(ctx)
			if i := slices.IndexFunc(all, func(info brig.SessionInfo) bool { return info.ID == id }); i >= 0 {
				s, err = a.find(ctx, id, all[i].Owner)
			}
			err = cmp.Or(listErr, err)
		}
		if err != nil {
			return nil, err
		}
		return handler(c, s)
	}
}

func metadata(info brig.SessionInfo, n notes) map[string]string {
	all := map[string]string{}
	maps.Copy(all, n.Asked.Metadata)
	all[tierKey], all[internetKey], all[keepsKey] = info.Tier.String(), listNetworks(info.Networks), string(info.Keeps)
	if !info.Persist {
		all[keepsKey] = nothingKept
	}
	if delete(all, restoredKey); info.Restored != "" {
		all[restoredKey] = string(info.Restored)
	}
	return all
}

func state(info brig.SessionInfo) string {
	if info.RetainedUntil.IsZero() {
		return "running"
	}
	return "paused"
}

func summary(info brig.SessionInfo, n notes) object {
	out := object{
		"sandboxID": info.ID, "templateID": n.Asked.TemplateID, "alias": n.Asked.TemplateID, "clientID": "brig", "envdVersion": envdVersion,
		"state": state(info), "startedAt": info.Opened.UTC(), "endAt": info.Deadline.UTC(), "metadata": metadata(info, n),
		"cpuCount": runtime.NumCPU(), "memoryMB": info.Limits.MemoryBytes >> 20, "diskSizeMB": info.Limits.DiskBytes >> 20,
		"allowInternetAccess": len(info.Networks) > 0, "pausedRetentionSeconds": nil, "expiresAt": nil,
	}
	if n.Retention > 0 {
		out["pausedRetentionSeconds"] = n.Retention
	}
	if !info.RetainedUntil.IsZero() {
		out["expiresAt"], out["pauseMode"] = info.RetainedUntil, map[brig.Kept]string{brig.KeptFiles: "filesystem", brig.KeptMemory: "full"}[info.Restored]
	}
	return out
}

// handOver adds the tokens to the summary.
func (a *api) handOver(c *server.Call, s *sandbox) object {
	info := s.described()
	out, p := summary(info, s.noted()), pass{c.Request.Header.Get(apiKeyHeader), info.Owner}
	s.remember(p.key)
	out["envdAccessToken"], out["trafficAccessToken"] = a.sealer.seal(forAccess, s.ID(), p), a.sealer.seal(forTraffic, s.ID(), p)
	return out
}

func (a *api) describe(c *server.Call, s *sandbox) (any, error) {
	out, in, onTimeout := a.handOver(c, s), s.Asked, "kill"
	out["network"] = object{"allowPublicTraffic": false, "denyOut": []string{allTraffic}}
	if len(s.described().Networks) > 0 {
		out["network"] = object{"allowPublicTraffic": false, "allowOut": append([]string{}, in.Network.Allow...), "denyOut": append([]string{}, in.Network.Deny...)}
	}
	if in.AutoPause {
		onTimeout = "pause"
	}
	out["lifecycle"] = object{"onTimeout": onTimeout, "autoResume": in.AutoResume.Enabled}
	return out, nil
}

func kill(c *server.Call, s *sandbox) (any, error) {
	_, err := s.Close(c.Context())
	if err == nil {
		s.forget()
	}
	return noContent(c, err)
}

func (a *api) setTimeout(c *server.Call, s *sandbox) (any, error) {
	var in struct {
		Timeout *int32 `json:"timeout"`
	}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	if in.Timeout == nil || *in.Timeout < 0 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "timeout must be a number of seconds, zero or more")
	}
	if s.paused() {
		return nil, fault.Refuse(brig.ErrNotFound, "the sandbox is paused: connect resumes it")
	}
	if err := a.wake(c.Context(), s); err != nil {
		return nil, err
	}
	return noContent(c, s.SetLifetime(c.Context(), seconds(*in.Timeout)))
}

// A listed item's position orders it by age, and is the token of the page that follows it.
type listed struct {
	position string
	item     object
}

func page(c *server.Call, all []listed, paged bool) ([]object, error) {
	query := c.Request.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	if err != nil || limit < 1 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the list's limit is malformed")
	}
	direction, after := -1, query.Get("nextToken")
	if query.Get("order") == "asc" {
		direction = 1
	}
	all = slices.DeleteFunc(all, func(l listed) bool { return after != "" && cmp.Compare(l.position, after) != direction })
	slices.SortFunc(all, func(a, b listed) int { return direction * cmp.Compare(a.position, b.position) })
	if len(all) > limit && paged {
		all = all[:limit]
		c.Writer.Header().Set("X-Next-Token", all[limit-1].position)
	}
	items := make([]object, len(all))
	for i, l := range all {
		items[i] = l.item
	}
	return items, nil
}

// list leaves the paused sandboxes out on the first route, as E2B does.
func (a *api) list(c *server.Call) (any, error) {
	wanted, err := filter(c.Request.URL.Query())
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the list's metadata or startedAfter is malformed")
	}
	sessions, err := a.runner.Sessions(c.Context())
	if err != nil {
		return nil, err
	}
	var found []listed
	second := strings.HasPrefix(c.Request.URL.Path, "/v2/")
	for _, info := range sessions {
		if n, ok := readNotes(info.Labels); ok && wanted(info, n) && (second || state(info) == "running") {
			found = append(found, listed{fmt.Sprintf("%020d-%s", info.Opened.UnixNano(), info.ID), summary(info, n)})
		}
	}
	return page(c, found, second)
}

func filter(query url.Values) (func(brig.SessionInfo, notes) bool, error) {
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
	states := commaList(strings.Join(query["state"], ","))
	return func(info brig.SessionInfo, n notes) bool {
		metadata := metadata(info, n)
		for key := range pairs {
			if value, ok := metadata[unescape(key)]; !ok || value != unescape(pairs.Get(key)) {
				return false
			}
		}
		return (len(states) == 0 || slices.Contains(states, state(info))) && !info.Opened.Before(since) &&
			cmp.Or(query.Get("template"), n.Asked.TemplateID) == n.Asked.TemplateID
	}, err
}
