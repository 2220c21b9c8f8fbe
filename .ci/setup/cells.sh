# shellcheck shell=bash
# The libraries whose displays and caches cells are tested with. IPython is in a folder of its own, so that one
# environment serves the tests with it and without it.
(
	set -euo pipefail
	venv=/var/cache/brig-test/cells
	[ ! -e "$venv/ready" ] || exit 0
	python3 -m venv "$venv"
	"$venv/bin/pip" install --quiet plotly altair numba
	"$venv/bin/pip" install --quiet --target "$venv/ipython" ipython
	touch "$venv/ready"
)
