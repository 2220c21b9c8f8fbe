# shellcheck shell=bash
# Inspect and Harbor, with the Python 3.12 that Harbor needs. It takes uv from sdk.sh, which sorts before it.
(
	set -euo pipefail
	. sdk/testenv.sh
	pins=sdk/python/harnesses/requirements.txt
	! cmp -s $pins "$sdk_cache/harnesses/pins" || exit 0
	[ -x "$sdk_cache/harnesses/bin/python" ] ||
		micromamba create --quiet -y --no-pyc -r "$sdk_cache/mamba" -p "$sdk_cache/harnesses" -c conda-forge --override-channels python=3.12
	"$sdk_cache/uv/bin/uv" pip install --quiet --python "$sdk_cache/harnesses/bin/python" -r $pins
	cp $pins "$sdk_cache/harnesses/pins"
)
