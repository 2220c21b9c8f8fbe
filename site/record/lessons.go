package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// tiers runs one program on each choice of providers, under each floor.
func (r recorder) tiers() any {
	providers := []string{"quickjs", "native", "gvisor"}
	evidence, runs := object{}, object{}
	for _, p := range r.json("providers", "doctor")["providers"].([]any) {
		if p := p.(object); slices.Contains(providers, p["name"].(string)) {
			if p["ready"] != true {
				check(fmt.Errorf("%s is not ready: %s", p["name"], p["problem"]))
			}
			evidence[p["name"].(string)] = object{"tier": p["tier"], "evidence": p["evidence"]}
		}
	}
	for choice := 1; choice < 1<<len(providers); choice++ {
		var chosen []string
		for i, name := range providers {
			if choice>>i&1 == 1 {
				chosen = append(chosen, name)
			}
		}
		for _, floor := range []string{"process", "container", "kernel", "vm"} {
			list := strings.Join(chosen, ",")
			args := []string{"run", "--provider", list, "--min-tier", floor, "-l", "js", "-e", "console.log(6 * 7)"}
			stdout, stderr := r.run(args...)
			run := object{"args": args, "stdout": stdout, "stderr": stderr}
			if stdout != "" {
				run["provider"] = r.json("provider", args...)["provider"]
			}
			runs[list+" "+floor] = run
		}
	}
	return object{"providers": evidence, "runs": runs}
}

const (
	crmKey    = "demo-key-of-a-made-up-api"
	crmConfig = `[grants.crm]
base_url = %q
routes = [
  "GET /customers/*",
  "POST /accounts/{owner}/notes",
  "GET /debug",
]

[grants.crm.credential]
type = "bearer"
secret_env = "CRM_KEY"
`
)

// grant makes calls from a sandbox to an API that would obey all of them, and notes what reaches it.
func (r recorder) grant() any {
	arrivals := make(chan string, 16)
	crm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		key := req.Header.Get("Authorization")
		arrivals <- fmt.Sprintf("%s %s\nAuthorization: %s", req.Method, req.RequestURI, key)
		reply := `{"done": true}`
		if req.URL.Path == "/debug" {
			reply = fmt.Sprintf(`{"you_sent": %q}`, key)
		} else if req.Method == "GET" {
			reply = `{"id": 7, "name": "Example Ltd"}`
		}
		_, _ = io.WriteString(w, reply)
	}))
	defer crm.Close()
	config, path := fmt.Sprintf(crmConfig, crm.URL), filepath.Join(r.home, "grant.toml")
	check(os.WriteFile(path, []byte(config), 0o600))
	var attempts []object
	for _, attempt := range [][2]string{
		{"Read a customer", `get("crm", "/customers/7")`},
		{"Add a note", `post("crm", "/accounts/acme/notes")`},
		{"Write to a rival’s account", `post("crm", "/accounts/rival/notes")`},
		{"Delete a customer", `delete("crm", "/customers/7")`},
		{"Climb out of the route", `get("crm", "/customers/../admin")`},
		{"Have the key echoed", `get("crm", "/debug")`},
	} {
		code := "import host\nr = host." + attempt[1] + "\nprint(r.status, r.json())"
		res := r.json("calls", "run", "--config", path, "--provider", "native", "--grant", "crm", "--owner", "acme", "-l", "python", "-e", code)
		arrived := ""
		if len(arrivals) > 0 {
			arrived = <-arrivals
		}
		attempts = append(attempts, object{"title": attempt[0], "code": code, "stdout": res["stdout"], "call": res["calls"].([]any)[0], "arrived": arrived})
	}
	return object{"config": config, "attempts": attempts}
}

func (r recorder) receipt() any {
	const code = "print(6 * 7)"
	result := r.json("receipt", "run", "--provider", "native", "-l", "python", "-e", code)
	key, _ := r.run("key")
	return object{"code": code, "result": result, "key": key}
}

func (r recorder) exams() any {
	exams := object{}
	for _, name := range []string{"cartpole", "cartpole-swingup", "lander"} {
		var runs []object
		for _, file := range []string{"pass.py", "fail.py"} {
			path := filepath.Join("examples", "exam", name, file)
			code, err := os.ReadFile(path)
			check(err)
			run := r.json("fingerprint", "exam", "--provider", "native", "--wall", "3m", "--seed", "1", name, path)
			run["title"], run["code"] = file, string(code)
			runs = append(runs, run)
		}
		exams[name] = runs
	}
	return exams
}
