# shellcheck shell=bash
# Sourced from the top of the repository by the SDKs' set-up, tests and lint.
sdk_cache=${BRIG_SDK_CACHE:-/var/cache/brig-test/sdk}
export UV_CACHE_DIR=$sdk_cache/uv-cache

# What the installed dependencies must match.
sdk_pins() { cat sdk/python/requirements-test.txt sdk/typescript/package-lock.json | sha256sum; }

# Ends the script if the dependencies are missing. Otherwise copies the SDKs to $stage, beneath the cache's node_modules.
sdk_stage() {
	if [ "$(cat "$sdk_cache/pins" 2>/dev/null)" != "$(sdk_pins)" ]; then
		echo "skipped: the SDKs' test dependencies are not in $sdk_cache. With micromamba on PATH, run: bash .ci/setup/sdk.sh"
		[ -z "${CI:-}" ]
		exit
	fi
	export PATH=$sdk_cache/node/bin:$sdk_cache/npm/node_modules/.bin:$PATH
	stage=$(mktemp -d "$sdk_cache/npm/stage.XXXXXX")
	scratch=$(mktemp -d)
	trap 'rm -rf "$stage" "$scratch"' EXIT
	tar -c --exclude node_modules --exclude dist --exclude __pycache__ --exclude .venv -C sdk . | tar -x -C "$stage"
	# From inside the package, the examples import it by its name.
	cp -r examples/frameworks "$stage/typescript/examples"
	rm "$stage/typescript/examples/package.json"
	tsc -p "$stage/typescript/tsconfig.build.json" --noCheck # the lint checks the types
}
