package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

func init() {
	// `daemon` starts one with the native provider, and points the commands that follow at it.
	scriptCommands["daemon"] = func(ts *testscript.TestScript, _ bool, _ []string) {
		d := daemontest.Start(ts.Value(scriptTestKey{}).(testing.TB), daemontest.Options{Args: []string{"--provider", "native"}})
		for _, variable := range d.Env() {
			name, value, _ := strings.Cut(variable, "=")
			ts.Setenv(name, value)
		}
		ts.Setenv("DAEMON_HOME", d.Home)
	}
	// `session VARIABLE OWNER` opens one in that daemon, and sets the variable to its id. The owner may have Go's escapes.
	scriptCommands["session"] = func(ts *testscript.TestScript, _ bool, args []string) {
		owner, err := strconv.Unquote(`"` + args[1] + `"`)
		ts.Check(err)
		c, err := client.New(ts.Getenv("BRIG_URL"), client.WithToken(ts.Getenv("BRIG_TOKEN")))
		ts.Check(err)
		defer c.Close()
		session, err := c.OpenSession(context.Background(), brig.SessionRequest{Owner: owner})
		ts.Check(err)
		ts.Setenv(args[0], session.ID())
	}
	// `website VARIABLE` starts a server on loopback, and sets the variable to its port.
	scriptCommands["website"] = func(ts *testscript.TestScript, _ bool, args []string) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "hello from", r.Host) }))
		ts.Defer(server.Close)
		ts.Setenv(args[0], server.URL[strings.LastIndexByte(server.URL, ':')+1:])
	}
	// `capture VARIABLE FILE REGEXP` sets the variable to the expression's first group.
	scriptCommands["capture"] = func(ts *testscript.TestScript, _ bool, args []string) {
		match := regexp.MustCompile(args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
		if match == nil {
			ts.Fatalf("no match for %s", args[2])
		}
		ts.Setenv(args[0], match[1])
	}
}
