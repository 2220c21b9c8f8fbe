// Package dockercloud rents sandboxes from Docker Cloud Sandboxes, through version 1 of its API.
package dockercloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/hosted"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	vendorAPI = "https://connect.docker.com/sandboxes"
	vendorHub = "https://hub.docker.com"
	maxPages  = 1000
)

// Config is what an operator chooses.
type Config struct {
	hosted.Config
	APIURL, HubURL string
	// Username goes with the personal access token in the variable that TokenEnv names.
	Username, TokenEnv string
	Image              string
}

// New returns the provider.
func New(c Config) provider.Provider {
	c.Image = cmp.Or(c.Image, "docker.io/library/python:3-slim")
	c.Name, c.Root = "dockercloud", fmt.Sprintf("image %q", c.Image)
	c.Open = func(client *http.Client) (hosted.Service, error) { return c.open(client) }
	return hosted.New(c.Config)
}

type service struct {
	api   *hosted.Client
	image string
}

type object = map[string]any

func (c Config) open(client *http.Client) (*service, error) {
	variable := cmp.Or(c.TokenEnv, "DOCKER_API_PAT")
	user, secret := cmp.Or(c.Username, os.Getenv("DOCKER_API_USERNAME")), strings.TrimSpace(os.Getenv(variable))
	if user == "" || secret == "" {
		return nil, fmt.Errorf("it needs a user name in DOCKER_API_USERNAME, and a personal access token with sandbox access in %s", variable)
	}
	api, badAPI := hosted.BaseURL("api_url", cmp.Or(c.APIURL, vendorAPI))
	hubURL, badHub := hosted.BaseURL("hub_url", cmp.Or(c.HubURL, vendorHub))
	if err := cmp.Or(badAPI, badHub); err != nil {
		return nil, err
	}
	if api != vendorAPI && c.HubURL == "" {
		return nil, errors.New("api_url needs hub_url beside it, or that service would get a token for the Docker account")
	}
	hub := &hosted.Client{HTTP: client, Base: hubURL, Secrets: []string{secret}}
	bearer := &hosted.Token{Fetch: func(ctx context.Context) (string, time.Time, error) {
		var reply struct {
			Token string `json:"access_token"`
		}
		_, err := hub.JSON(ctx, hosted.Call{Route: "POST /v2/auth/token", In: object{"identifier": user, "secret": secret}}, &reply)
		return reply.Token, time.Time{}, err
	}}
	return &service{&hosted.Client{HTTP: client, Base: api, Bearer: bearer, Secrets: hub.Secrets}, c.Image}, nil
}

func (s *service) Endpoint() (string, bool) { return s.api.Base, s.api.Base == vendorAPI }

// A resource is a sandbox as the API describes it.
type resource struct {
	Name    string
	Failure struct{ Message string }
	Core    struct {
		Status, ETag string
		Labels       hosted.Labels
		Endpoint     struct{ URI, Protocol string }
	}
}

func (r resource) id() string { return strings.TrimPrefix(r.Name, "sandboxes/") }

func (s *service) get(ctx context.Context, id string) (r resource, err error) {
	if err = hosted.CheckID(id); err == nil {
		_, err = s.api.JSON(ctx, hosted.Call{Route: "GET /v1/sandboxes/" + id}, &r)
	}
	return r, err
}

func (s *service) Create(ctx context.Context, order hosted.Order) (hosted.Sandbox, error) {
	var made resource
	_, err := s.api.JSON(ctx, hosted.Call{
		Route: "POST /v1/sandboxes", Header: http.Header{"Idempotency-Key": {order.Labels.Order}}, Doubt: order.Doubt,
		In: object{
			"imageRef": s.image, "labels": order.Labels, "platform": object{"os": "linux", "architecture": hosted.Arch},
			"networkPolicies": []object{{"mode": "denyAll"}},
			"features": object{"timeouts": object{
				"timeout": fmt.Sprintf("%.0fs", order.Lifetime.Seconds()), "onTimeout": "delete", "autoResume": false,
			}},
		},
	}, &made)
	if err != nil {
		return nil, err
	}
	if err := hosted.CheckID(made.id()); err != nil {
		order.Doubt()
		return nil, err
	}
	return &sandbox{service: s, id: made.id()}, nil
}

// List reads every page, because the API has no filter for labels.
func (s *service) List(ctx context.Context, _ string) (map[string]hosted.Labels, error) {
	found, query := map[string]hosted.Labels{}, url.Values{}
	for range maxPages {
		var page struct {
			Sandboxes     []resource
			NextPageToken string
		}
		_, err := s.api.JSON(ctx, hosted.Call{Route: "GET /v1/sandboxes?" + query.Encode()}, &page)
		for _, r := range page.Sandboxes {
			found[r.id()] = r.Core.Labels
		}
		if err != nil || page.NextPageToken == "" {
			return found, err
		}
		query.Set("pageToken", page.NextPageToken)
	}
	return found, errors.New("the list of sandboxes does not end")
}

// Delete reads the sandbox again whenever it has changed since its tag was read.
func (s *service) Delete(ctx context.Context, id string) (err error) {
	for range 8 {
		var r resource
		if r, err = s.get(ctx, id); err == nil && r.Core.Status != "deleting" {
			_, err = s.api.JSON(ctx, hosted.Call{Route: "DELETE /v1/sandboxes/" + id + "?force=true", Header: http.Header{"If-Match": {r.Core.ETag}}}, nil)
		}
		if hosted.Status(err) == http.StatusNotFound {
			return nil
		}
		if hosted.Status(err) != http.StatusPreconditionFailed {
			break
		}
	}
	return err
}
