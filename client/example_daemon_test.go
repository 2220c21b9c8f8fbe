package client_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"

	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/store/tokens"
)

// startDaemon serves the HTTP API from this process, since an example has no testing.T to build brig with.
func startDaemon() (url, token, publicKey string, stop func()) {
	dir, err := os.MkdirTemp("", "brig-example-")
	if err != nil {
		log.Fatal(err)
	}
	engine, engineErr := setup.Engine(setup.Settings{Home: home.Home(dir), Providers: []string{"quickjs"}})
	callers, callersErr := tokens.Open(home.Home(dir))
	if err := errors.Join(engineErr, callersErr); err != nil {
		log.Fatal(err)
	}
	token, tokenErr := callers.Add("example")
	info, infoErr := engine.Info(context.Background())
	if err := errors.Join(tokenErr, infoErr); err != nil {
		log.Fatal(err)
	}
	daemon := httptest.NewServer(server.New(server.Config{
		Runner: engine, Engine: engine, Check: callers.Check, Home: home.Home(dir), Log: slog.New(slog.DiscardHandler),
	}))
	return daemon.URL, token, info.PublicKey, func() {
		daemon.Close()
		engine.Close()
		os.RemoveAll(dir)
	}
}
