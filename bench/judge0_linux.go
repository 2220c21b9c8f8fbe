package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

const (
	batchSize = 50
	sumInCpp  = "#include <iostream>\nint main() { long a, b; std::cin >> a >> b; std::cout << a + b << '\\n'; }\n"
)

func judge0Batch(b *bench) error {
	if len(*isolateFlag) == 0 {
		return errors.New("name isolate with -isolate")
	}
	var contenders []contender
	for _, box := range b.isolates(b.emptyProgram()) {
		contenders = append(contenders, contender{name: strings.TrimSuffix(box.name, " --run") + ", compiling each", run: box.compileEach})
	}
	d, _ := b.daemon(`providers = ["native"]`)
	round := 0
	contenders = append(contenders, contender{name: "one batch, polled", run: func() error {
		round++ // so that no batch finds the last one's compilation
		return submitBatch(d, fmt.Sprint(sumInCpp, "// ", round))
	}})
	b.note("isolate takes one submission at a time")
	rows := b.compare("all the submissions", contenders...).Rows
	for _, loop := range rows[:len(rows)-1] {
		b.atMost("a batch, over "+loop.Name, rows[len(rows)-1].Median/loop.Median, 0.2)
	}
	return nil
}

// compileEach gives each submission a new box, in which it is compiled and then run.
func (box isolateBox) compileEach() error {
	for i := range batchSize {
		input, answer := sumTest(i)
		_, stale := box.call(nil, "--cleanup")
		dir, err := box.call(nil, "--init")
		if err = errors.Join(stale, err); err == nil {
			err = os.WriteFile(filepath.Join(strings.TrimSpace(string(dir)), "box", "main.cpp"), []byte(sumInCpp), 0o644)
		}
		if err == nil {
			_, err = box.call(nil, "--silent", "--processes", "--env=PATH=/usr/bin:/bin", "--run", "--", "/usr/bin/g++", "-std=gnu++20", "-O2", "-pipe", "-o", "main", "main.cpp")
		}
		if err != nil {
			return err
		}
		if output, err := box.call(input, "--silent", "--time=5", "--wall-time=10", "--run", "--", "./main"); err != nil || !bytes.Equal(output, answer) {
			return errors.Join(fmt.Errorf("submission %d printed %q", i, output), err)
		}
	}
	return nil
}

func submitBatch(d *daemontest.Daemon, source string) error {
	call := func(method, query string, in, out any) error {
		var body bytes.Buffer
		if in != nil {
			_ = json.NewEncoder(&body).Encode(in)
		}
		req, _ := http.NewRequest(method, d.URL+"/judge0/submissions/batch"+query, &body)
		req.Header.Set("X-Auth-Token", d.Token)
		reply, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode > http.StatusCreated {
			return errors.New("the daemon answered " + reply.Status)
		}
		return json.NewDecoder(reply.Body).Decode(out)
	}
	var list []map[string]any
	for i := range batchSize {
		input, answer := sumTest(i)
		list = append(list, map[string]any{"language_id": 54, "source_code": source, "stdin": string(input), "expected_output": string(answer)})
	}
	var accepted []struct{ Token string }
	if err := call("POST", "", map[string]any{"submissions": list}, &accepted); err != nil {
		return err
	}
	query := "?fields=status_id&tokens="
	for _, one := range accepted {
		query += one.Token + ","
	}
	type state struct {
		ID int `json:"status_id"`
	}
	for {
		time.Sleep(25 * time.Millisecond)
		var polled struct{ Submissions []state }
		if err := call("GET", query, nil, &polled); err != nil {
			return err
		}
		switch all := polled.Submissions; {
		case slices.Contains(all, state{1}) || slices.Contains(all, state{2}):
		case slices.Equal(all, slices.Repeat([]state{{3}}, batchSize)):
			return nil
		default:
			return fmt.Errorf("the statuses are %v", all)
		}
	}
}
