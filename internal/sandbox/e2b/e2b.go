// Package e2b rents sandboxes from E2B, or from whatever serves its API.
package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
	"github.com/brig-sandbox/brig/internal/sandbox/hosted"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	vendorDomain = "e2b.app"
	vendorAPI    = "https://api." + vendorDomain
	maxPages     = 1000
)

// Config is what an operator chooses. The addresses default to those that E2B's SDKs would use.
type Config struct {
	hosted.Config
	APIURL, SandboxURL string
	// KeyEnv names the variable that holds the API key.
	KeyEnv   string
	Template string
}

// New returns the provider.
func New(c Config) provider.Provider {
	c.Template = cmp.Or(c.Template, "base")
	c.Name, c.Root = "e2b", fmt.Sprintf("template %q", c.Template)
	c.Open = func(client *http.Client) (hosted.Service, error) { return c.open(client) }
	return hosted.New(c.Config)
}

type service struct {
	api *hosted.Client
	// sandboxURL is empty where each sandbox has a host name under its domain.
	sandboxURL, domain string
	template           string
}

func (c Config) open(client *http.Client) (_ *service, err error) {
	variable := cmp.Or(c.KeyEnv, "E2B_API_KEY")
	key := strings.TrimSpace(os.Getenv(variable))
	if key == "" {
		return nil, fmt.Errorf("it needs an API key in %s", variable)
	}
	s := &service{
		api:    &hosted.Client{HTTP: client, Header: http.Header{"X-Api-Key": {key}}, Secrets: []string{key}},
		domain: cmp.Or(os.Getenv("E2B_DOMAIN"), vendorDomain), template: c.Template,
	}
	named := cmp.Or(c.APIURL, os.Getenv("E2B_API_URL"))
	if s.api.Base, err = hosted.BaseURL("api_url", cmp.Or(named, "https://api."+s.domain)); err != nil {
		return nil, err
	}
	// Another service's sandboxes, and their tokens, must not be looked for at E2B.
	if s.api.Base == vendorAPI {
		s.domain = vendorDomain
	}
	// E2B's own software, wherever it is hosted, serves no sandbox at the API's address.
	if s.api.Base == "https://api."+s.domain {
		named = ""
	}
	if named = cmp.Or(c.SandboxURL, os.Getenv("E2B_SANDBOX_URL"), named); named != "" {
		s.sandboxURL, err = hosted.BaseURL("sandbox_url", named)
	}
	return s, err
}

func (s *service) Endpoint() (string, bool) {
	return s.api.Base, s.api.Base == vendorAPI && s.sandboxURL == ""
}

type object = map[string]any

func (s *service) Create(ctx context.Context, order hosted.Order) (hosted.Sandbox, error) {
	metadata := object{"brig-lease": order.Labels.Lease, "brig-order": order.Labels.Order}
	if _, vendors := s.Endpoint(); !vendors {
		metadata["brig.limits"] = roomFor(order.Limits)
	}
	var made struct{ SandboxID, Domain, EnvdAccessToken, TrafficAccessToken string }
	route, body := "POST /v2/sandboxes", object{
		"templateID": s.template, "timeout": int64(order.Lifetime.Seconds()), "metadata": metadata, "autoPause": false,
		"allow_internet_access": false, "network": object{"allowPublicTraffic": false},
	}
	// E2B's open-source server has only the first route, where a sandbox gets an access token only on request.
	if s.api.Base != vendorAPI {
		route, body["secure"] = "POST /sandboxes", true
	}
	_, err := s.api.JSON(ctx, hosted.Call{Route: route, Header: http.Header{"Idempotency-Key": {order.Labels.Order}}, Doubt: order.Doubt, In: body}, &made)
	if err != nil {
		return nil, err
	}
	domain := cmp.Or(made.Domain, s.domain)
	if err = errors.Join(hosted.CheckID(made.SandboxID), hosted.CheckID(domain)); err == nil && made.EnvdAccessToken == "" {
		err = errors.New("the sandbox has no access token, so anyone could reach it: rebuild the template")
	}
	if err != nil {
		order.Doubt()
		return nil, err
	}
	header := http.Header{envd.SandboxHeader: {made.SandboxID}, envd.PortHeader: {envd.Port}, envd.AccessHeader: {made.EnvdAccessToken}}
	if made.TrafficAccessToken != "" {
		header.Set(envd.TrafficHeader, made.TrafficAccessToken)
	}
	return &sandbox{id: made.SandboxID, api: s.api, envd: &hosted.Client{
		HTTP: s.api.HTTP, Header: header, Secrets: []string{made.EnvdAccessToken, made.TrafficAccessToken},
		Base: cmp.Or(s.sandboxURL, "https://"+envd.Port+"-"+made.SandboxID+"."+domain),
	}}, nil
}

// roomFor asks a brig that serves the API for a sandbox in which these limits, and the agent, fit.
func roomFor(l brig.Limits) string {
	const spare, defaultCeiling = 2 << 30, 8 << 30
	text, _ := json.Marshal(brig.Limits{
		MemoryBytes: max(l.MemoryBytes, min(l.MemoryBytes+spare, defaultCeiling)), DiskBytes: max(l.DiskBytes, min(l.DiskBytes+64<<20, defaultCeiling)),
		Processes: l.Processes + 32, StackBytes: max(l.StackBytes, 8<<20), OpenFiles: max(l.OpenFiles, 1024),
	})
	return string(text)
}

func (s *service) List(ctx context.Context, lease string) (map[string]hosted.Labels, error) {
	found, query := map[string]hosted.Labels{}, url.Values{"metadata": {"brig-lease=" + lease}}
	for range maxPages {
		var page []struct {
			SandboxID string
			Metadata  hosted.Labels
		}
		header, err := s.api.JSON(ctx, hosted.Call{Route: "GET /v2/sandboxes?" + query.Encode()}, &page)
		for _, listed := range page {
			found[listed.SandboxID] = listed.Metadata
		}
		if err != nil || header.Get("X-Next-Token") == "" {
			return found, err
		}
		query.Set("nextToken", header.Get("X-Next-Token"))
	}
	return found, errors.New("the list of sandboxes does not end")
}

func (s *service) Delete(ctx context.Context, id string) error {
	if err := hosted.CheckID(id); err != nil {
		return err
	}
	if _, err := s.api.JSON(ctx, hosted.Call{Route: "DELETE /sandboxes/" + id}, nil); hosted.Status(err) != http.StatusNotFound {
		return err
	}
	return nil
}
