// Command record runs brig, and writes what happened to site/recorded for the lessons to show.
// From the repository's root, on Linux with Python and runsc:
//
//	make build && go run ./site/record bin/brig
//
// Without an argument it only copies the player again.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/evanw/esbuild/pkg/api"
)

type object = map[string]any

const header = "/* Written by site/record. Do not edit. */\n"

// A recorder runs a brig with a home, and so a signing key, that is thrown away afterwards.
type recorder struct{ brig, home string }

func main() {
	log.SetFlags(0)
	if len(os.Args) > 2 {
		log.Fatal("usage: go run ./site/record [PATH-OF-BRIG]")
	}
	for name, content := range player() {
		save(name, content)
	}
	if len(os.Args) == 1 {
		return
	}
	home, err := os.MkdirTemp("", "brig-site-")
	check(err)
	defer os.RemoveAll(home)
	r := recorder{os.Args[1], home}
	for name, record := range map[string]func() any{"tiers": r.tiers, "grant": r.grant, "receipt": r.receipt, "exam": r.exams} {
		data, err := json.Marshal(record())
		check(err)
		save(name+".js", fmt.Appendf(nil, "const recorded = %s;\n", data))
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func save(name string, content []byte) {
	check(os.WriteFile(filepath.Join("site", "recorded", name), append([]byte(header), content...), 0o644))
}

// player gives the site the player of "brig exam --html", so that the folder can be served alone.
func player() map[string][]byte {
	return map[string][]byte{
		"player.js":  bundle(api.LoaderJS, "numbers.js", "scenes.js", "charts.js", "runs.js", "replay.js"),
		"player.css": bundle(api.LoaderCSS, "theme.css", "replay.css"),
	}
}

func bundle(loader api.Loader, files ...string) []byte {
	var source strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join("exam", "page", file))
		check(err)
		source.Write(text)
	}
	out := api.Transform(source.String(), api.TransformOptions{Loader: loader, MinifyWhitespace: true, MinifySyntax: true})
	if len(out.Errors) > 0 {
		check(errors.New(out.Errors[0].Text))
	}
	return out.Code
}

// run returns what brig printed, whatever its exit code.
func (r recorder) run(args ...string) (stdout, stderr string) {
	var out, errOut bytes.Buffer
	cmd := exec.Command(r.brig, args...)
	cmd.Env = append(os.Environ(), "BRIG_HOME="+r.home, "BRIG_URL=", "BRIG_CONFIG=", "CRM_KEY="+crmKey)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState == nil {
		check(err)
	}
	return out.String(), errOut.String()
}

// json returns what a command prints with --json, which must have the member want.
func (r recorder) json(want string, args ...string) (result object) {
	stdout, stderr := r.run(append(args, "--json")...)
	if json.Unmarshal([]byte(stdout), &result) != nil || result[want] == nil {
		check(fmt.Errorf("brig %q printed no %s: %s%s", args, want, stdout, stderr))
	}
	return result
}
