package conformance

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
)

var grantCases = []Case{
	{Name: "grants/host", Needs: Grants, Run: func(t *T) {
		grantClient(t, t.Either(Program("grant_client.py"), Program("grant_client.js")))
	}},
	{Name: "grants/node", Needs: Grants | Linux, Extra: "node", Run: grantsInNode},
	{Name: "grants/loopback", Needs: Grants | Linux, Run: grantLoopback},
	{Name: "grants/stream", Needs: Grants, Run: func(t *T) {
		grantStream(t, t.Either(pythonStream, javascriptStream))
	}},
	{Name: "grants/refusals", Needs: Grants, Run: grantRefusals},
	{Name: "grants/secrets", Needs: Grants, Run: grantSecrets},
	{Name: "grants/session", Needs: Grants | Sessions, Run: grantSession},
	{Name: "grants/background", Needs: Grants | Sessions | Linux, Run: grantBackground},
}

const (
	pythonStream     = "import host\nfor line in host.get('crm', '/special/stream', stream=True).lines(): print(line)"
	javascriptStream = "for await (const line of (await host.get('crm', '/special/stream', {stream: true})).lines()) console.log(line)"
)

func grantClient(t *T, req brig.Request) {
	t, api := t.withGrants()
	req = granted(req)
	req.Env = map[string]string{"PYTHONPATH": "/box/lib", "NODE_OPTIONS": "--no-warnings"} // these must not displace the clients
	res := t.Prints(req, "200 /customers/é 7 a&b ann\n201 application/json ☃\n201 256 true\n403 POST /accounts/ann/notes\nother-api\nno grant\n20\n")
	get := brig.Call{Grant: "crm", Method: "GET", Route: "GET /customers/*?q", Status: 200}
	post := brig.Call{Grant: "crm", Method: "POST", Route: "POST /accounts/{owner}/notes", Status: 201}
	t.Equal("calls", res.Calls, append([]brig.Call{
		get, post, post, {Grant: "crm", Method: "POST", Status: 403, Refused: "route"},
		{Grant: "other-api", Method: "GET", Route: "GET /audience", Status: 200},
	}, slices.Repeat([]brig.Call{get}, 20)...))
	t.Contains("the receipt", string(res.Receipt.Payload), `"POST /accounts/{owner}/notes"`)
	_, paths := api.seen()
	t.Equal("calls that reached the API", len(paths), len(res.Calls)-1)
}

func grantsInNode(t *T) {
	grantClient(t, JavaScript(Program("grant_client.js")))
	grantStream(t, JavaScript(javascriptStream))
	t, _ = t.withGrants()
	t.Prints(granted(JavaScript(`console.log((await (await fetch(process.env.BRIG_GRANT_CRM_URL + "/special/moved")).json()).path)`)), "/customers/7\n")
	t.Prints(granted(JavaScript(Program("grant_crowd.js"))), "80\n")
}

func grantLoopback(t *T) {
	t, api := t.withGrants()
	req := granted(Python(`
import json, os, urllib.request
request = urllib.request.Request(os.environ["BRIG_GRANT_CRM_URL"] + "/special/moved", headers={"Authorization": "Bearer unused"})
print(json.load(urllib.request.urlopen(request))["path"])
print(urllib.request.urlopen(os.environ["BRIG_GRANT_OTHER_API_URL"] + "/audience").read().decode())`))
	t.Prints(req, "/customers/7\nother-api\n")
	t.Prints(req, "/customers/7\nother-api\n")
	tokens, _ := api.seen()
	t.Equal("two runs presented the same token", tokens[0] == tokens[3], false)
}

func grantStream(t *T, req brig.Request) {
	t, api := t.withGrants()
	run := t.Begin(granted(req))
	run.Await("data: one")
	api.next <- struct{}{}
	res, err := run.Wait()
	t.Check(err)
	t.Equal("stdout", res.Stdout, "data: one\ndata: two\n")
}

func grantRefusals(t *T) {
	t, _ = t.withGrants()
	req := t.Either("import importlib.util\nprint(importlib.util.find_spec('host') is not None)", "console.log(typeof host === 'object' ? 'True' : 'False')")
	t.Prints(req, "False\n")
	t.Prints(granted(req), "True\n")
	for name, kind := range map[string]*brig.Error{
		"absent": brig.ErrInvalidRequest, "crm": brig.ErrInvalidRequest, // for want of an owner
		"reserved": brig.ErrForbidden, "keyless": brig.ErrInternal,
	} {
		req.Grants = []string{name}
		t.Refused(req, kind)
	}
}

// grantSecrets has the code print all that it can see, and searches that outside: a search inside would
// have to be told the secrets.
func grantSecrets(t *T) {
	t, api := t.withGrants()
	req := granted(t.Either(Program("grant_dump.py"), Program("grant_dump.js")))
	req.Env = map[string]string{"CANARY": "canary-in-environment"}
	req.Files = []brig.File{{Path: "canary", Text: "canary-in-file"}}
	req.Limits.KeepBytes = 8 << 20
	res := t.Want(req, brig.OK)
	t.Equal("dropped", res.DroppedBytes, int64(0))
	controls := []string{`"refused":"route"`, `"refused":"unreachable"`, `"refused":"leak"`, `"refused":"ended"`, `"for":"ann"`}
	if t.Has(Linux) {
		controls = append(controls, "CANARY=canary-in-environment\x00", "canary-in-file", "local_address")
	}
	for _, control := range controls {
		t.Contains("what the code saw", res.Stdout, control)
	}

	info, err := t.Runner.Info(t.Ctx())
	t.Check(err)
	shown, err := json.Marshal([]any{res, info})
	t.Check(err)
	address := api.Listener.Addr().(*net.TCPAddr)
	secrets := []string{grantSecret, grantBase, address.String(), fmt.Sprintf("0100007F:%04X 00000000:0000 0A", address.Port)}
	tokens, _ := api.seen()
	for _, secret := range append(secrets, tokens[0][strings.LastIndex(tokens[0], "."):]) {
		if strings.Contains(res.Stdout+string(shown)+string(res.Receipt.Payload), secret) {
			t.Errorf("%q can be seen", secret)
		}
	}
}

// grantedSession opens a session, and returns it with a function that runs a call which must succeed.
func (t *T) grantedSession() (brig.Session, func(brig.Request) *brig.Result) {
	session, err := t.Runner.OpenSession(t.Ctx(), brig.SessionRequest{Grants: []string{"crm"}, Owner: "ann"})
	t.Check(err)
	return session, func(req brig.Request) *brig.Result {
		t.Helper()
		req.Limits = brig.Limits{Wall: patience, CPU: patience}
		res, err := session.Run(t.Ctx(), req)
		t.Check(err)
		t.WantStatus(res, brig.OK)
		return res
	}
}

func grantSession(t *T) {
	t, api := t.withGrants()
	session, run := t.grantedSession()
	javascript := JavaScript("(await host.get('crm', '/customers/7')).status")
	cell := t.Either("import host\nhost.get('crm', '/customers/7').status", javascript.Code)
	cells := []brig.Request{cell, cell}
	if slices.Contains(t.Target.Extras, "node") {
		cells = append(cells, javascript, javascript)
	}
	for _, cell := range cells {
		res := run(cell)
		t.Equal("value", res.Value, "200")
		t.Equal("calls", len(res.Calls), 1)
	}
	tokens, _ := api.seen()
	t.Equal("different tokens", len(slices.Compact(tokens)), len(cells))

	cell.Grants = []string{"other-api"}
	_, err := session.Run(t.Ctx(), cell)
	t.WantRefusal(err, brig.ErrInvalidRequest)
}

func grantBackground(t *T) {
	t, api := t.withGrants()
	session, run := t.grantedSession()
	process, err := session.Start(t.Ctx(), Python(`
import host, time
while (reply := host.get("crm", "/customers/7")).status != 200:
    print(reply.json()["refused"])
    time.sleep(0.1)
open("called", "w").close()`))
	t.Check(err)
	t.Eventually("the background process is refused", func() bool {
		state, err := session.ReadProcess(t.Ctx(), process.ID)
		t.Check(err)
		t.Equal("stderr", state.Stderr, "")
		return strings.Contains(state.Stdout, "closed") || !state.Running
	})
	_, paths := api.seen()
	t.Equal("calls between runs", len(paths), 0)
	t.Equal("calls during a later run", len(run(Bash("until [ -e called ]; do sleep 0.05; done")).Calls), 1)
}
