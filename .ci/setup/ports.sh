# shellcheck shell=bash
# The tests of internal/api/portproxy run Vite in a sandbox, and look at it through exam.sh's Chromium.
export BRIG_TEST_VITE="${BRIG_TEST_VITE:-/var/cache/brig-test/vite}"

install_vite() (
	set -eo pipefail
	vite=vite@6.4.1
	driver=puppeteer-core@24.43.1
	mkdir -p "$BRIG_TEST_VITE"/{app,driver}
	cd "$BRIG_TEST_VITE"
	[ "$(cat installed 2>/dev/null)" != "$vite $driver" ] || exit 0
	npm install --silent --no-audit --no-fund --prefix app "$vite"
	npm install --silent --no-audit --no-fund --prefix driver "$driver"
	tar -cf vite.tar -C app node_modules
	echo "$vite $driver" >installed
)

install_vite
