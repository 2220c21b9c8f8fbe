package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/brig-sandbox/brig"
)

// solutionSource has a constant that differs in each round, so that no compiled program is found again.
const solutionSource = `#include <bits/stdc++.h>
using namespace std;
int main() {
	vector<long> values;
	for (long v; cin >> v;) values.push_back(v);
	sort(values.begin(), values.end());
	map<long, int> counts;
	for (long v : values) counts[v]++;
	cout << counts.size() + %d << "\n";
}
`

func compileEverything(b *bench) error {
	runner, dir, round := b.native(), b.tempDir(), 0
	inBrig := func() error {
		round++
		res, err := b.expect(runner, brig.Request{Language: "cpp", Code: fmt.Sprintf(solutionSource, round), Stdin: "5 7 5"}, brig.OK)
		if err == nil && res.Stdout != fmt.Sprintln(2+round) {
			err = fmt.Errorf("round %d printed %q", round, res.Stdout)
		}
		return err
	}
	for range 3 {
		b.check(inBrig())
	}
	b.check(awaitHeader(b))
	t := b.compare("compiling and linking", contender{
		name: "bare g++",
		before: func() error {
			round++
			return os.WriteFile(filepath.Join(dir, "main.cpp"), fmt.Appendf(nil, solutionSource, round), 0o644)
		},
		run: func() error {
			cmd := exec.CommandContext(b.ctx, "g++", "-std=gnu++20", "-O2", "-pipe", "-pthread", "-o", "main", "main.cpp")
			cmd.Dir = dir
			return cmd.Run()
		},
	}, contender{name: "brig, which also runs it", run: inBrig})
	b.note("three compilations came first, after which brig precompiled the header")
	b.atMost("brig, over bare g++", t.Rows[1].Median/t.Rows[0].Median, 0.4)
	return nil
}

func awaitHeader(b *bench) error {
	for start := time.Now(); time.Since(start) < 3*time.Minute && b.ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if made, _ := filepath.Glob(filepath.Join(os.Getenv("BRIG_HOME"), "cache/compiled/v1/headers/[0-9a-f]*/stamp")); len(made) > 0 {
			return nil
		}
	}
	return errors.New("brig precompiled no header")
}
