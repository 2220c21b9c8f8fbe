package drivers_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestKeptShell(t *testing.T) {
	t.Parallel()
	runner := conformance.Local(t, "providers = ['native']\nsessions.interrupt_grace = '1m'\n")
	defer runner.Close()
	s, err := runner.OpenSession(t.Context(), brig.SessionRequest{Limits: brig.Limits{CPU: time.Minute, Wall: time.Minute}})
	testenv.Check(t, err)

	const show, shown = `echo "$PWD $x ${list[1]} ${map[k]} $(printenv e) $(f) $(umask)"; hi; kill -0 $job`, "0 /box/d é 'q b v 2 fn 0027\nalias\n"
	for _, step := range []step{
		{code: `mkdir d; cd d; x="é 'q"; declare -a list=(a b); declare -A map=([k]=v); export e=2; f() { echo fn; }; alias hi='echo alias'; umask 027
sleep 600 & job=$!`, want: "fresh 0 "},
		{code: show, want: shown},
		{code: "echo a\r\n(exit 7)\r\n", want: "7 a\n"},
		{code: "\nnowhere", want: "127 bash: line 2: nowhere: command not found\n"},
		{code: "echo a; exit 3; echo b", want: "3 a\n"},
		{code: show, want: shown},
		{code: "g() { local x=inner; exit 4; }; g >/dev/null 2>&1; { :; } >never", want: "4 "},
		{code: "set -euo pipefail\nfalse | true\necho b", want: "1 "},
		{code: "set -u; echo $none; echo b", want: "127 bash: line 1: none: unbound variable\n"},
		{code: "set -e", want: "0 "},
		{code: "false; ls", want: "0 "},
		{code: "if then", want: "2 bash: eval: line 1: syntax error…"},
		{code: "echo 'open", want: "2 bash: eval: line 1: unexpected EOF…"},
		{code: "echo $(open", want: "2 bash: eval: line …"},
		{code: "cat; read -r line", want: "1 "},
		{code: "exec 3>&- 4>&- 10>&- 11</dev/null >/dev/null 2>&1 <&-; echo lost", want: "0 "},
		{code: "break", want: "0 "},
		{code: "set -x; :", want: "0 ++ :\n"},
		{code: "sleep 600; echo b", with: briefly, want: "wall_limit 130 "},
		{code: "spin() { while :; do :; done; }; spin; echo b", with: briefly, want: "wall_limit 130 "},
		{code: "od -An -tx1", with: brig.Request{StdinBytes: []byte("\x00\x01\\c'\xff\n")}, want: "0  00 01 5c 63 27 ff 0a\n"},
		{code: "wc -c", with: brig.Request{Stdin: strings.Repeat("é", 100_000)}, want: "0 200000\n"},
		{code: ":", with: brig.Request{Stdin: strings.Repeat("a", 200_000)}, want: "0 "},
		{code: `echo "$PWD $2 $(printenv x e n)"; exit`, with: brig.Request{Cwd: "/tmp", Args: []string{"", "'"}, Env: map[string]string{"x": "1", "e": "$e", "n": "3"}}, want: "0 /tmp ' 1\n$e\n3\n"},
		{code: "echo $# $n; printenv x", want: "1 0\n"},
		{code: show, want: shown},
		{code: "sleep 600 & kill $!; wait $! 2>/dev/null", want: "143 …"},
		{code: "python3 -m venv --without-pip v && . v/bin/activate; exit", want: "0 "},
		{code: "command -v python; deactivate; echo $VIRTUAL_ENV", want: "0 /box/d/v/bin/python\n\n"},
		{code: "echo $PWD $x", with: brig.Request{Interpreter: "other"}, want: "fresh 0 /box\n"},
		{code: "trap 'echo bye' EXIT; exit 5", want: "5 bye\n"},
		{code: "echo $x; kill $$", want: "fresh signal 143 \n"},
		{code: "exec echo last", want: "fresh 0 last\n"},
		{code: ":", want: "fresh 0 "},
	} {
		req := step.with
		req.Language, req.Code, req.Shell = "bash", step.code, true
		res, err := s.Run(t.Context(), req)
		testenv.Check(t, err)
		got := fmt.Sprint(res.ExitCode, " ", res.Stdout, res.Stderr)
		if res.Status != brig.OK && res.Status != brig.Failed {
			got = string(res.Status) + " " + got
		}
		if res.Fresh {
			got = "fresh " + got
		}
		if prefix, loose := strings.CutSuffix(step.want, "…"); got != step.want && (!loose || !strings.HasPrefix(got, prefix)) {
			t.Errorf("%q:\n got %.1000q\nwant %q", step.code, got, step.want)
		}
	}

	cramped, err := runner.OpenSession(t.Context(), brig.SessionRequest{Limits: brig.Limits{OpenFiles: 64}})
	testenv.Check(t, err)
	for _, want := range []string{"1\n", "2\n"} {
		res, err := cramped.Run(t.Context(), brig.Request{Language: "bash", Code: "echo $((++n)); exit", Shell: true})
		if testenv.Check(t, err); res.Stdout+res.Stderr != want {
			t.Errorf("with few descriptors it printed %q and %q", res.Stdout, res.Stderr)
		}
	}

	for _, req := range []brig.Request{
		{Language: "python"}, {Argv: []string{"true"}}, {Language: "bash", Cold: true}, {Language: "bash", Code: "\x00"},
		{Language: "bash", Env: map[string]string{"a;b": ""}},
	} {
		req.Shell = true
		if _, err := s.Run(t.Context(), req); !errors.Is(err, brig.ErrInvalidRequest) {
			t.Errorf("%+v: %v", req, err)
		}
	}
	if _, err := runner.Run(t.Context(), brig.Request{Language: "bash", Shell: true}); !errors.Is(err, brig.ErrInvalidRequest) {
		t.Errorf("outside a session: %v", err)
	}
}
