# shellcheck shell=bash
# The libraries that unit tests are judged with.
(
	set -euo pipefail
	venv=/var/cache/brig-test/rewards
	[ ! -e "$venv/ready" ] || exit 0
	python3 -m venv "$venv"
	"$venv/bin/pip" install --quiet numpy pytest
	touch "$venv/ready"
)
