# shellcheck shell=bash
# Judge0's own SDK and a client of Piston, which the tests of internal/api/judge0 and piston drive against brig.
(
	set -euo pipefail
	dir=/var/cache/brig-test/judge-clients
	clients=(judge0==0.0.8 aiopyston==1.2.1)
	[ "$(cat "$dir/installed" 2>/dev/null)" != "${clients[*]}" ] || exit 0
	python3 -m venv --clear "$dir/py"
	"$dir/py/bin/pip" install --quiet --disable-pip-version-check "${clients[@]}"
	echo "${clients[*]}" >"$dir/installed"
)
