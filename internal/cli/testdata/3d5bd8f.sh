#!/bin/sh
# Usage: 3d5bd8f.sh CLONE DIR
# Has the brig of commit 3d5bd8f, built as CLONE/bin/brig, write the fixtures in DIR that upgrade_linux_test.go opens. Their key and token guard nothing.
set -eu
old=$(realpath "$1")
PATH=$old/bin:$PATH
cd "$2"
export BRIG_HOME="$PWD/home"
unset BRIG_CONFIG BRIG_URL
mkdir home
cat >home/config.toml <<'END'
version = 1
providers = ["native"]
min_tier = "container"

[max_limits]
cpu = "1m"
memory = "2GiB"

[native]
reuse = true

[pool]
enabled = true
memory = "1GiB"
idle = "2m"

[sessions]
idle = "15m"
lifetime = "1h"
max_lifetime = "24h"
per_caller = 64
total = 256
interrupt_grace = "2s"
keep_receipts = "15m"

[server]
max_runs = 32
max_runs_per_caller = 8
callers.grader.max_runs = 24

[judge]
jobs = 1
max_problems = 1000
max_stored = "1GiB"

[receipts]
log = "../receipts.jsonl"

[exams]
simulators = ["../thermostat.wasm"]
END

brig run --json -l bash -e 'echo before the rotation' >first.json
brig key rotate >keys.pem
brig token add grader >token

cp -r "$old/examples/judge/factor" "$old/examples/judge/guess" "$old"/examples/judge/solutions/*.py "$old/examples/exam/thermostat/pass.sh" .
brig judge --json factor factor.py >judgement.json
"$old/exam/simulators/build.sh" "$old/examples/exam/thermostat/thermostat.c" thermostat.wasm
cp "$old/examples/exam/thermostat/thermostat.txt" .
brig exam --json --seed 7 thermostat.wasm pass.sh >exam.json

echo '{"id": "a", "request": {"argv": ["echo", "one"]}}
{"id": 2, "judge": {"problem": "factor", "language": "bash", "code": "echo 1 1"}}
{"id": "refused", "request": {"language": "none", "code": "x"}}' >in.jsonl
brig batch in.jsonl --out out.jsonl || [ $? = 1 ]

root=$(mktemp -d)
echo 'from the image' >"$root/hello"
tar -C "$root" -cf "$root.tar" .
brig image import "$root.tar" --name small

brig serve --listen 127.0.0.1:0 >"$root/announced" 2>/dev/null &
until [ -s "$root/announced" ]; do sleep 0.1; done
url=$(jq -r .url "$root/announced")
call() { curl -fsS -H "Authorization: Bearer $(cat token)" "$@"; }
for problem in factor guess; do
	tar -cz $problem | call -T - "$url/v1/problems/$problem" >$problem.json
done
session=$url/v1/sessions/$(call -d '{}' "$url/v1/sessions" | jq -r .id)
{
	echo 42 | call -T - "$session/files/a"
	call -d '{"argv": ["cat", "a"]}' "$session/runs"
	call -X DELETE "$session"
} >session.jsonl
kill $!
wait
rm -r "$root" "$root.tar" home/cache
