package e2bapi

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// kept reads a request's choice about memory. Where there is none, as much is kept as can be.
func (in creation) kept(memory *bool) brig.Kept {
	switch {
	case memory != nil && !*memory:
		return brig.KeptFiles
	case memory != nil || in.Metadata[keepsKey] == string(brig.KeptMemory):
		return brig.KeptMemory
	}
	return ""
}

func (in creation) policy(retention int64) brig.PausePolicy {
	p := brig.PausePolicy{RetainMillis: cmp.Or(retention*1000, never.Milliseconds()), AtDeadline: in.AutoPause}
	if in.AutoPause {
		p.Kept = in.kept(in.AutoPauseMemory)
	}
	return p
}

func checkRetention(seconds int64) error {
	if seconds < 0 || seconds > 2*int64(never/time.Second) {
		return fault.Refuse(brig.ErrInvalidRequest, "the paused retention must be from a second to 100 years")
	}
	return nil
}

func (a *api) pause(c *server.Call, s *sandbox) (any, error) {
	var in struct {
		Memory *bool `json:"memory"`
		// Healthy changes nothing: a pause that fails always leaves the sandbox running.
		Healthy bool `json:"requireHealthyGuest"`
	}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	usual := s.Asked.policy(s.noted().Retention)
	policy := usual
	switch policy.Kept = s.Asked.kept(in.Memory); {
	case s.paused():
		return nil, answer{status: http.StatusConflict}.with(fault.Refuse(brig.ErrInvalidRequest, "the sandbox is already paused"))
	case policy.Kept == brig.KeptMemory && s.described().Keeps != brig.KeptMemory:
		return nil, lacks(memoryHere)
	}
	if err := a.wake(c.Context(), s); err != nil {
		return nil, err
	}
	if err := s.save(c.Context(), &policy); err != nil {
		return nil, err
	}
	err := s.Pause(c.Context())
	if s.alive() && err != nil && !s.paused() {
		_ = s.Update(s.own, brig.SessionUpdate{Pauses: &usual}) // the first error says more
	}
	return noContent(c, err)
}

func (a *api) setRetention(c *server.Call, s *sandbox) (any, error) {
	var in struct {
		Seconds int64 `json:"pausedRetentionSeconds"`
	}
	if err := cmp.Or(decode(c, &in), checkRetention(in.Seconds)); err != nil {
		return nil, err
	}
	if s.paused() {
		return nil, lacks("changing the retention of a sandbox that is paused: connect first")
	}
	if err := a.wake(c.Context(), s); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.Retention = in.Seconds
	s.mu.Unlock()
	return noContent(c, s.save(c.Context(), new(s.Asked.policy(in.Seconds))))
}

// wake resumes the session if need be, and takes over what runs in it.
func (a *api) wake(ctx context.Context, s *sandbox) error {
	if s.isCurrent() {
		return nil
	}
	s.waking.Lock()
	defer s.waking.Unlock()
	if s.isCurrent() {
		return nil
	}
	info, policy := s.described(), s.Asked.policy(s.noted().Retention)
	if err := a.checkNetworks(ctx, s.Asked, info.Networks); err != nil {
		return err
	}
	if info.State == brig.Paused {
		leave, err := a.server.Admit(ctx)
		if err != nil {
			return err
		}
		defer leave()
	}
	if s.paused() {
		// An operator's ceiling that is below the default is no reason to refuse. Anything else fails the next call too.
		_ = s.SetLifetime(ctx, seconds(max(s.Asked.Timeout, defaultTimeout)))
	}
	if info.Pauses != policy {
		if err := s.Update(ctx, brig.SessionUpdate{Pauses: &policy}); err != nil {
			return err
		}
	}
	if err := s.adopt(ctx); err != nil {
		return err
	}
	if info.State == brig.Paused && !s.alive() { // which also notes that it runs
		return errGone()
	}
	return nil
}

// admitTraffic lets a call into a sandbox. One that only looks resumes nothing.
func (a *api) admitTraffic(ctx context.Context, s *sandbox, uses bool) error {
	if s.paused() && (!uses || !s.Asked.AutoResume.Enabled || s.described().Pauses.Kept == brig.KeptFiles) {
		return errPaused()
	}
	if !uses {
		return nil
	}
	return a.wake(ctx, s)
}

// connect resumes a paused sandbox with a new timeout, and only ever lengthens a running one's.
func (a *api) connect(c *server.Call, s *sandbox) (any, error) {
	var in struct {
		Timeout   int32 `json:"timeout"`
		Memory    *bool `json:"memory"`
		MemoryMB  int64 `json:"memoryMB"`
		CPUCount  int   `json:"cpuCount"`
		AutoPause *bool `json:"autoPause"`
	}
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	ctx, info, paused := c.Context(), s.described(), s.paused()
	switch {
	case in.CPUCount != 0, in.MemoryMB != 0 && in.MemoryMB != info.Limits.MemoryBytes>>20, in.AutoPause != nil && *in.AutoPause != s.Asked.AutoPause:
		return nil, lacks("changing a sandbox's size or lifecycle: create another from a snapshot")
	case paused && in.Memory != nil && !*in.Memory && info.Restored == brig.KeptMemory:
		return nil, lacks(`a reboot from a pause that has memory: pause with the mode "filesystem"`)
	}
	if err := a.wake(ctx, s); err != nil {
		return nil, err
	}
	if left := seconds(cmp.Or(in.Timeout, defaultTimeout)); paused || left > time.Until(info.Deadline) {
		// An operator's ceiling that is below the default is no reason to refuse.
		if err := s.SetLifetime(ctx, left); err != nil && in.Timeout != 0 {
			return nil, err
		}
		if !s.alive() { // which also notes the new deadline
			return nil, errGone()
		}
	}
	if paused || strings.HasSuffix(c.Request.URL.Path, "/resume") {
		return nil, c.Send(http.StatusCreated, a.handOver(c, s))
	}
	return a.handOver(c, s), nil
}
