#!/usr/bin/env bash
# Both SDKs against a real daemon and the real frameworks, and then their packages in empty projects.
set -euo pipefail
. sdk/testenv.sh
if [ "$(uname -s) $(id -u)" != "Linux 0" ]; then
	echo "skipped: the SDKs' tests use the native provider; run them as root on Linux"
	[ -z "${CI:-}" ]
	exit
fi
sdk_stage
export BRIG_TEST_REPO=$PWD BRIG_TEST_BIN=${BRIG_TEST_BIN:-$PWD/bin}

(cd sdk/python && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 timeout 600 "$sdk_cache/py/bin/pytest" -q -rfEs --tb=short --basetemp "$scratch/pytest") \
	>"$scratch/python.log" 2>&1 &
python=$!
status=0
(cd "$stage/typescript" && timeout 600 node --test --test-reporter spec 'test/*.test.ts') || status=1
PYTHON=$sdk_cache/py/bin/python UV=$sdk_cache/uv/bin/uv timeout 600 bash "$stage/test-packages.sh" "$scratch/packages" || status=1
wait $python || status=1
cat "$scratch/python.log"
if [ -n "${CI:-}" ] && grep -qE '[0-9] skipped' "$scratch/python.log"; then status=1; fi
exit $status
