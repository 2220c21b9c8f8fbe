package e2bapi

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	maxForks = 100
	// ownerTag and the owner in hex end the id of a snapshot that has one, since a call about it names nothing else.
	ownerTag = ":owner-"
)

func snapshotID(s brig.Snapshot) string {
	if s.Owner == "" {
		return s.ID + defaultTag
	}
	return s.ID + ownerTag + hex.EncodeToString([]byte(s.Owner))
}

func ownerIn(id string) string {
	_, tag, _ := strings.Cut(id, ownerTag)
	owner, _ := hex.DecodeString(tag) // what is malformed names no snapshot
	return string(owner)
}

func isNamed(s brig.Snapshot, name string) bool {
	plain := strings.TrimSuffix(name, defaultTag)
	return name == snapshotID(s) || plain == s.ID || s.Name != "" && plain == s.Name
}

// snapshotsNamed returns the oldest first.
func (a *api) snapshotsNamed(ctx context.Context, name, owner string) ([]brig.Snapshot, error) {
	all, err := a.runner.Snapshots(ctx, owner)
	return slices.DeleteFunc(all, func(s brig.Snapshot) bool { return !isNamed(s, name) }), err
}

func describeSnapshot(s brig.Snapshot) object {
	names := []string{}
	if strings.Contains(s.Name, ":") {
		names = append(names, s.Name)
	} else if s.Name != "" {
		names = append(names, s.Name+defaultTag)
	}
	return object{"snapshotID": snapshotID(s), "names": names}
}

// snapshot needs a sandbox that is running.
func (a *api) snapshot(ctx context.Context, s *sandbox, name string, kept brig.Kept) (*brig.Snapshot, error) {
	switch {
	case s.paused():
		return nil, answer{status: http.StatusConflict}.with(fault.Refuse(brig.ErrInvalidRequest, "the sandbox is paused: connect resumes it"))
	case kept == brig.KeptMemory && s.described().Keeps != brig.KeptMemory:
		return nil, lacks(memoryHere)
	}
	if err := a.wake(ctx, s); err != nil {
		return nil, err
	}
	n := s.noted()
	n.Source = s.ID()
	return s.Snapshot(ctx, brig.SnapshotRequest{Name: name, Labels: n.labels(), MinimumKept: kept, FilesOnly: kept == brig.KeptFiles})
}

func (a *api) createSnapshot(c *server.Call, s *sandbox) (any, error) {
	var in struct {
		Name   string `json:"name"`
		Memory *bool  `json:"memory"`
	}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	// An operator's template or image of that name would hide the snapshot.
	if info, err := a.runner.Info(c.Context()); err != nil {
		return nil, err
	} else if t, err := a.findTemplate(c.Context(), info, in.Name, s.described().Owner); err == nil && t.snapshot == nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%.80q is the name of a template: choose another", in.Name)
	}
	made, err := a.snapshot(c.Context(), s, strings.TrimSuffix(in.Name, defaultTag), s.Asked.kept(in.Memory))
	if err != nil {
		return nil, err
	}
	return nil, c.Send(http.StatusCreated, describeSnapshot(*made))
}

// listSnapshots looks among those with no owner, and those of the owners that have a sandbox now.
func (a *api) listSnapshots(c *server.Call) (any, error) {
	query := c.Request.URL.Query()
	sessions, err := a.runner.Sessions(c.Context())
	if err != nil {
		return nil, err
	}
	owners := map[string]bool{"": true, ownerIn(query.Get("name")): true}
	for _, s := range sessions {
		owners[s.Owner] = true
	}
	var found []listed
	for owner := range owners {
		all, err := a.runner.Snapshots(c.Context(), owner)
		if err != nil {
			return nil, err
		}
		for _, s := range all {
			n, _ := readNotes(s.Labels)
			if cmp.Or(query.Get("sandboxID"), n.Source) == n.Source && (query.Get("name") == "" || isNamed(s, query.Get("name"))) {
				found = append(found, listed{fmt.Sprintf("%020d-%s", s.Created.UnixNano(), s.ID), describeSnapshot(s)})
			}
		}
	}
	return page(c, found, true)
}

// removeSnapshot removes all that have a name.
func (a *api) removeSnapshot(c *server.Call) (any, error) {
	name := c.Request.PathValue("name")
	found, err := a.snapshotsNamed(c.Context(), name, ownerIn(name))
	if err == nil && len(found) == 0 {
		err = fault.Refuse(brig.ErrNotFound, "the snapshot %.80q was not found", name)
	}
	for _, s := range found {
		err = cmp.Or(err, a.runner.RemoveSnapshot(c.Context(), s.ID, s.Owner))
	}
	return noContent(c, err)
}

// fork gives each new sandbox its source's settings, networks and wall.
func (a *api) fork(c *server.Call, s *sandbox) (any, error) {
	in := struct {
		Timeout int32 `json:"timeout"`
		Count   int   `json:"count"`
	}{Count: 1}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	if in.Count < 1 || in.Count > maxForks {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "count must be from 1 to %d", maxForks)
	}
	ctx, source, n := c.Context(), s.described(), s.noted()
	n.Asked.Timeout, n.Asked.Retention = in.Timeout, n.Retention
	req, err := n.Asked.session()
	if err = cmp.Or(err, a.checkNetworks(ctx, n.Asked, source.Networks)); err != nil {
		return nil, err
	}
	made, err := a.snapshot(ctx, s, "", s.Asked.kept(nil))
	if err != nil {
		return nil, err
	}
	defer func() { _ = a.runner.RemoveSnapshot(s.own, made.ID, made.Owner) }() // it expires otherwise
	if err := a.inherit(ctx, &n, made); err != nil {
		return nil, err
	}
	req.Snapshot, req.Networks, req.MinimumIsolation, req.Persist = made.ID, source.Networks, source.Tier, source.Persist
	results := make([]object, in.Count)
	for i := range results {
		if forked, err := a.open(ctx, req, n, source.Limits); err == nil {
			results[i] = object{"sandbox": a.handOver(c, forked)}
		} else {
			_, problem := plainProblem(fault.From(err))
			results[i] = object{"error": problem}
		}
	}
	return nil, c.Send(http.StatusCreated, results)
}
