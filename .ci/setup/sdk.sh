# shellcheck shell=bash
# The agent frameworks that the SDKs are tested in, and the Node 22 that they need. BRIG_SDK_CACHE moves them.
(
	set -euo pipefail
	. sdk/testenv.sh
	[ "$(cat "$sdk_cache/pins" 2>/dev/null)" != "$(sdk_pins)" ] || exit 0
	mkdir -p "$sdk_cache/npm"
	(
		if [ ! -x "$sdk_cache/uv/bin/uv" ]; then
			python3 -m venv "$sdk_cache/uv"
			"$sdk_cache/uv/bin/pip" install --quiet uv
		fi
		"$sdk_cache/uv/bin/uv" venv --quiet --allow-existing "$sdk_cache/py"
		"$sdk_cache/uv/bin/uv" pip install --quiet --python "$sdk_cache/py" -r sdk/python/requirements-test.txt
	) &
	python=$!
	[ -x "$sdk_cache/node/bin/node" ] ||
		micromamba create --quiet -y -r "$sdk_cache/mamba" -p "$sdk_cache/node" -c conda-forge --override-channels 'nodejs>=22.21,<23'
	cp sdk/typescript/package.json sdk/typescript/package-lock.json "$sdk_cache/npm"
	PATH=$sdk_cache/node/bin:$PATH npm ci --prefix "$sdk_cache/npm" --ignore-scripts --no-audit --no-fund --prefer-offline --loglevel error
	wait $python
	sdk_pins >"$sdk_cache/pins"
)
