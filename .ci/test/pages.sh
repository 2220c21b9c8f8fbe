#!/usr/bin/env bash
set -euo pipefail
if [ -z "${CI:-}" ] && ! { command -v "${CHROMIUM:-chromium}" && command -v "${FIREFOX:-firefox-esr}" && command -v npm && command -v clang-14; } >/dev/null; then
	echo "skipped: the pages need npm, and the packages in .ci/setup/exam.sh"
	exit
fi
[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --no-audit --no-fund
node --test site/test/pages.test.mjs
