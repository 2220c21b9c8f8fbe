#!/usr/bin/env bash
# The Python package inside Inspect and Harbor.
set -euo pipefail
. sdk/testenv.sh
if [ "$(uname -s) $(id -u)" != "Linux 0" ] || ! cmp -s sdk/python/harnesses/requirements.txt "$sdk_cache/harnesses/pins"; then
	echo "skipped: the harnesses' tests need root on Linux, and what images.sh, sdk.sh and training.sh in .ci/setup install"
	[ -z "${CI:-}" ]
	exit
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python=$sdk_cache/harnesses/bin/python
cd sdk/python
"$python" -m mypy --cache-dir "$sdk_cache/harnesses/mypy" src/brig/harbor.py src/brig/inspect_ai.py &
types=$!
status=0
timeout 600 "$python" -m pytest -q --tb=short --basetemp "$scratch/pytest" harnesses || status=1
wait $types || status=1
exit $status
