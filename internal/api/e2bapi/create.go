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
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

const (
	defaultTimeout = 300
	// never stands in for the idle time, which an E2B sandbox does not have.
	never = 100 * 365 * 24 * time.Hour

	maxMetadataBytes = 64 << 10
)

// The metadata that brig fills in.
const (
	tierKey     = "brig.tier"
	internetKey = "brig.internet"
)

type creation struct {
	TemplateID string            `json:"templateID"`
	Timeout    int32             `json:"timeout"`
	MemoryMB   int32             `json:"memoryMB"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	// Secure changes nothing: every sandbox needs its tokens.
	Secure bool `json:"secure"`

	Internet bool `json:"allow_internet_access"`
	Network  struct {
		Public  bool     `json:"allowPublicTraffic"`
		Allow   []string `json:"allowOut"`
		DenyOut []string `json:"denyOut"`
	} `json:"network"`
	CPUCount   int  `json:"cpuCount"`
	AutoPause  bool `json:"autoPause"`
	AutoResume struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	AutoPauseMemory bool  `json:"autoPauseMemory"`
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
		{in.Internet || len(in.Network.Allow) > 0, internet},
		{in.Network.Public, ports},
		{in.CPUCount != 0, `a number of CPUs: limit CPU time with the metadata "brig.limits"`},
		{in.AutoPause || in.AutoResume.Enabled || in.Retention != 0, "pausing: a sandbox is killed at its timeout"},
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
			req.Grants = strings.Fields(strings.ReplaceAll(value, ",", " "))
		case "brig.owner":
			req.Owner = value
		case "brig.strict":
			req.Strict, err = strconv.ParseBool(value)
		case "brig.limits":
			err = strictjson.Unmarshal([]byte(value), &req.Limits)
		case internetKey:
			if value != "none" {
				return req, lacks(internet)
			}
		default:
			if lower := strings.ToLower(key); strings.HasPrefix(lower, "brig.") || slices.Contains([]string{"min_tier", "brig_min_tier"}, lower) {
				err = errors.New("use brig.min_tier, brig.grants, brig.owner, brig.strict or brig.limits")
			}
		}
		if err != nil {
			return req, fault.Refuse(brig.ErrInvalidRequest, "the metadata %.60q: %.200s", key, err.Error())
		}
	}
	if size > maxMetadataBytes {
		return req, fault.Refuse(brig.ErrTooLarge, "the metadata is over 64 KiB")
	}
	req.Idle, req.Lifetime = never, seconds(cmp.Or(in.Timeout, defaultTimeout))
	req.Limits.MemoryBytes = cmp.Or(int64(in.MemoryMB)<<20, req.Limits.MemoryBytes)
	return req, brig.Request{Language: "any", Env: in.EnvVars}.Validate()
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func (a *api) create(c *server.Call) (any, error) {
	var in creation
	if err := decode(c, &in); err != nil {
		return nil, err
	}
	// The SDKs that use the first route ask for the internet unless told not to. They get the metadata's report.
	in.Internet = in.Internet && strings.HasPrefix(c.Request.URL.Path, "/v2/")
	req, err := in.session()
	if err = cmp.Or(in.unsupported(), a.checkTemplate(in.TemplateID), err); err != nil {
		return nil, err
	}
	if key := c.Request.Header.Get("Idempotency-Key"); key != "" {
		req.Key = fmt.Sprintf("e2b:%x", sha256.Sum256([]byte(key)))
	}
	ctx := c.Context()
	leave, err := a.server.Admit(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	info, err := a.runner.Info(ctx)
	if err != nil {
		return nil, err
	}
	s := &sandbox{
		own: context.WithoutCancel(ctx), template: in.TemplateID, labels: in.Metadata, env: in.EnvVars, contexts: defaultContexts(),
		commandLimits: brig.Limits{CPU: req.Limits.CPU, Wall: req.Limits.Wall},
	}
	// It is the SDK that ends a cell, by hanging up.
	req.Limits.CPU, req.Limits.Wall = cmp.Or(req.Limits.CPU, info.Ceilings.CPU), cmp.Or(req.Limits.Wall, info.Ceilings.Wall)
	if s.Session, err = a.runner.OpenSession(ctx, req); err != nil {
		return nil, err
	}
	opened, err := s.Info(ctx)
	if err != nil {
		return nil, err
	}
	s.info = *opened
	return nil, c.Send(http.StatusCreated, a.keep(s).handOver(c))
}

func (a *api) checkTemplate(name string) error {
	if slices.Contains(a.templates, name) {
		return nil
	}
	return fault.Refuse(brig.ErrNotFound,
		"brig has no template %.80q: every sandbox has the operator's root, which `templates` under [e2b_api] gives more names", name)
}

func (a *api) template(c *server.Call) (any, error) {
	name := c.Request.PathValue("name")
	return object{"templateID": name, "public": false}, a.checkTemplate(name)
}
