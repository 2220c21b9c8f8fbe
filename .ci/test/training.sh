#!/usr/bin/env bash
# The Python package inside Inspect and Harbor. --types also runs mypy on its two modules for them, which is too slow for CI.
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
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 timeout 600 "$python" -m pytest -q --tb=short --basetemp "$scratch/pytest" harnesses
[ "${1:-}" != --types ] || "$python" -m mypy --cache-dir "$sdk_cache/harnesses/mypy" src/brig/harbor.py src/brig/inspect_ai.py
