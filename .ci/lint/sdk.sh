#!/usr/bin/env bash
# Type-checks both SDKs, with their examples, against the real frameworks.
set -euo pipefail
. sdk/testenv.sh
sdk_stage
(cd sdk/python && "$sdk_cache/py/bin/mypy" --cache-dir "$sdk_cache/mypy") &
python=$!
status=0
(cd "$stage/typescript" && tsc --noEmit && eslint .) || status=1
wait $python || status=1
exit $status
