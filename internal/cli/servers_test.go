package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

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
