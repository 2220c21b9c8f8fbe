package e2bapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

const (
	defaultTimeout = 300
	// never stands in for the idle time, which an E2B sandbox does not have.
	never = 100 * 365 * 24 * time.Hour

	maxMetadataBytes = 64 << 10
	// maxFirstNotesBytes leaves room in the labels for contexts and commands.
	maxFirstNotesBytes = 128 << 10
)

// The metadata that brig fills in.
const (
	tierKey     = "brig.tier"
	internetKey = "brig.internet"
	keepsKey    = "brig.keeps"
	restoredKey = "brig.restored"

	nothingKept = "none"
)

type creation struct {
	TemplateID string            `json:"templateID"`
	Timeout    int32             `json:"timeout"`
	MemoryMB   int32             `json:"memoryMB"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	// Secure changes nothing: every sandbox needs its tokens.
	Secure bool `json:"secure"`

	Internet *bool `json:"allow_internet_access"`
	Network  struct {
		Public bool     `json:"allowPublicTraffic"`
		Allow  []string `json:"allowOut"`
		Deny   []string `json:"denyOut"`
	} `json:"network"`
	CPUCount   int  `json:"cpuCount"`
	AutoPause  bool `json:"autoPause"`
	AutoResume struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	AutoPauseMemory *bool `json:"autoPauseMemory"`
	Retention       int64 `json:"pausedRetentionSeconds"`
	MCP             any   `json:"mcp"`
	IAM             any   `json:"iam"`
	Volumes         []any `json:"volumeMounts"`
}

// unsupported names the first thing asked for that brig does not do.
func (in creation) unsupported() error {
	for _, feature := range []struct {
		asked bool
		what  string
	}{
		{in.Network.Public, "public ports: send the traffic token, or make a link that expires with brig's own API"},
		{in.CPUCount != 0, `a number of CPUs: limit CPU time with the metadata "brig.limits"`},
		{in.MCP != nil, "an MCP gateway in a sandbox"},
		{in.IAM != nil, `workload identity: name the operator's grants in the metadata "brig.grants"`},
		{len(in.Volumes) > 0, "volumes: upload the files"},
	} {
		if feature.asked {
			return lacks("%s", feature.what)
		}
	}
	return nil
}

// session reads brig's own settings from the metadata. A misspelt floor must not pass as a label.
func (in creation) session() (req brig.SessionRequest, err error) {
	size := 0
	for _, key := range slices.Sorted(maps.Keys(in.Metadata)) {
		value := in.Metadata[key]
		size += len(key) + len(value)
		switch key {
		case "brig.min_tier", tierKey: // whoever sends a tier means to get it
			var floor brig.Tier
			err = floor.UnmarshalText([]byte(value))
			req.MinimumIsolation = max(req.MinimumIsolation, floor)
		case "brig.grants":
			req.Grants = commaList(value)
		case "brig.owner":
			req.Owner = value
		case "brig.strict":
			req.Strict, err = strconv.ParseBool(value)
		case "brig.limits":
			err = strictjson.Unmarshal([]byte(value), &req.Limits)
		case keepsKey: // likewise
			if value != nothingKept && value != string(brig.KeptFiles) && value != string(brig.KeptMemory) {
				err = errors.New(`use "files" or "memory"`)
			}
		case internetKey, restoredKey:
		default:
			if lower := strings.ToLower(key); strings.HasPrefix(lower, "brig.") || slices.Contains([]string{"min_tier", "brig_min_tier"}, lower) {
				err = errors.New("use brig.min_tier, brig.grants, brig.internet, brig.keeps, brig.owner, brig.strict or brig.limits")
			}
		}
		if err != nil {
			return req, fault.Refuse(brig.ErrInvalidRequest, "the metadata %.60q: %.200s", key, err.Error())
		}
	}
	if size > maxMetadataBytes {
		return req, fault.Refuse(brig.ErrTooLarge, "the metadata is over 64 KiB")
	}
	if err := checkRetention(in.Retention); err != nil {
		return req, err
	}
	req.Pauses = in.policy(in.Retention)
	req.Idle, req.Lifetime = never, seconds(cmp.Or(in.Timeout, defaultTimeout))
	req.Limits.MemoryBytes = cmp.Or(int64(in.MemoryMB)<<20, req.Limits.MemoryBytes)
	return req, brig.Request{Language: "any", Env: in.EnvVars}.Validate()
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// commandLimits are the times that the metadata asked for.
func (in creation) commandLimits() brig.Limits {
	var asked brig.Limits
	_ = asked.UnmarshalJSON([]byte(cmp.Or(in.Metadata["brig.limits"], "{}"))) // session has checked it
	return brig.Limits{CPU: asked.CPU, Wall: asked.Wall}
}

func (a *api) create(c *server.Call) (any, error) {
	var in creation
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	// The SDKs that use the first route ask for the internet unless told not to.
	if in.Internet != nil && *in.Internet && !strings.HasPrefix(c.Request.URL.Path, "/v2/") {
		in.Internet = nil
	}
	req, err := in.session()
	if err = cmp.Or(in.unsupported(), err); err != nil {
		return nil, err
	}
	if key := c.Request.Header.Get("Idempotency-Key"); key != "" {
		req.Key = fmt.Sprintf("e2b:%x", sha256.Sum256([]byte(key)))
	}
	ctx := c.Context()
	info, err := a.runner.Info(ctx)
	if err != nil {
		return nil, err
	}
	if req.Networks, err = in.networks(info.Networks); err != nil {
		return nil, err
	}
	from, err := a.findTemplate(ctx, info, in.TemplateID, req.Owner)
	if err != nil {
		return nil, err
	}
	// A fleet with no store has no pauses, and refuses persist.
	req.Persist = slices.ContainsFunc(info.Providers, func(p brig.ProviderInfo) bool { return p.Keeps != "" })
	n := notes{Asked: in, Retention: in.Retention, Contexts: defaultContexts()}
	if req.Image = from.image; from.snapshot != nil {
		req.Snapshot = from.snapshot.ID
		if err := a.inherit(ctx, &n, from.snapshot); err != nil {
			return nil, err
		}
	} else if i := slices.IndexFunc(info.Providers, func(p brig.ProviderInfo) bool { return p.Tier >= req.MinimumIsolation }); i >= 0 {
		// A later provider is not chosen for being writable, since its wall may be weaker.
		req.Writable = info.Providers[i].Writable && !a.config.ReadOnly
	}
	s, err := a.open(ctx, req, n, info.Ceilings)
	if err != nil {
		return nil, err
	}
	return nil, c.Send(http.StatusCreated, a.handOver(c, s))
}

// inherit takes what belongs to a snapshot's files and memory. The new sandbox's own variables win.
func (a *api) inherit(ctx context.Context, n *notes, from *brig.Snapshot) error {
	old, ok := readNotes(from.Labels)
	if !ok {
		return nil
	}
	if err := a.sealer.openEnv(caller.Who(ctx), &old); err != nil {
		return err
	}
	env := map[string]string{}
	maps.Copy(env, old.Asked.EnvVars)
	maps.Copy(env, n.Asked.EnvVars)
	n.Asked.EnvVars, n.Place, n.Contexts, n.Preset, n.Commands = env, old.Place, old.Contexts, old.Preset, old.Commands
	return nil
}

// open does without a writable root, and without networks that nobody asked for, where the provider has none.
func (a *api) open(ctx context.Context, req brig.SessionRequest, n notes, ceilings brig.Limits) (*sandbox, error) {
	leave, err := a.server.Admit(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	// It is the SDK that ends a cell, by hanging up.
	req.Limits.CPU, req.Limits.Wall = cmp.Or(req.Limits.CPU, ceilings.CPU), cmp.Or(req.Limits.Wall, ceilings.Wall)
	a.sealer.sealEnv(caller.Who(ctx), &n)
	if req.Labels = n.labels(); len(req.Labels[notesLabel])-len(n.SealedEnv)/4 > maxFirstNotesBytes { // as before base64
		return nil, fault.Refuse(brig.ErrTooLarge, "the metadata and the variables are over 128 KiB together: upload data as a file")
	}
	session, err := a.runner.OpenSession(ctx, req)
	if errors.Is(err, brig.ErrUnsupported) && req.Writable {
		req.Writable = false
		session, err = a.runner.OpenSession(ctx, req)
	}
	if in := n.Asked; errors.Is(err, brig.ErrUnsupported) && req.Networks != nil && in.Internet == nil && in.Network.Allow == nil && in.Metadata[internetKey] == "" {
		req.Networks = nil
		session, err = a.runner.OpenSession(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	if err := prepare(ctx, session, req, n); err != nil {
		_, _ = session.Close(context.WithoutCancel(ctx)) // its lifetime ends it otherwise
		return nil, err
	}
	return a.takeOver(ctx, session)
}

// prepare readies a session that is new. A repeated creation finds one whose labels have changed, or does it again.
func prepare(ctx context.Context, session brig.Session, req brig.SessionRequest, n notes) error {
	info, err := session.Info(ctx)
	if err != nil || !maps.Equal(info.Labels, req.Labels) {
		return err
	}
	if (info.Keeps != brig.KeptMemory || !info.Persist) && (req.Pauses.Kept == brig.KeptMemory || n.Asked.Metadata[keepsKey] == string(brig.KeptMemory)) {
		return lacks(memoryHere)
	}
	if req.Snapshot == "" {
		n.Place, err = furnish(ctx, session, info)
	} else if info.Restored != brig.KeptMemory {
		n.Preset, n.Commands = false, nil
	}
	if labels := n.labels(); err == nil && !maps.Equal(labels, req.Labels) {
		err = session.Update(ctx, brig.SessionUpdate{Labels: labels})
	}
	return err
}
