# shellcheck shell=bash
# E2B's own SDKs, which the tests of internal/api/e2bapi drive against brig. The JavaScript ones run on sdk.sh's Node 22.
export BRIG_TEST_E2B="${BRIG_TEST_E2B:-/var/cache/brig-test/e2b}"

install_e2b_sdks() (
	set -eo pipefail
	python=(e2b==2.68.0 e2b-code-interpreter==2.11.15)
	javascript=(e2b@2.62.1 @e2b/code-interpreter@2.9.1)
	mkdir -p "$BRIG_TEST_E2B/npm"
	cd "$BRIG_TEST_E2B"
	[ "$(cat installed 2>/dev/null)" != "${python[*]} ${javascript[*]}" ] || exit 0
	python3 -m venv --clear py
	py/bin/pip install --quiet --disable-pip-version-check "${python[@]}"
	npm install --silent --no-audit --no-fund --prefix npm "${javascript[@]}"
	echo "${python[*]} ${javascript[*]}" >installed
)

install_e2b_sdks
