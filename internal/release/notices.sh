#!/usr/bin/env bash
# Usage: notices.sh OS ARCH [BUILD FLAG...]
# Prints the terms of what brig's programs contain, which must go wherever they do. Run it from the top of the repository.
set -euo pipefail
shopt -s nullglob
export CGO_ENABLED=0 LC_ALL=C
build_flags=("${@:3}")

# linked OS ARCH COMMAND... prints a line for each package of another module: the module, its directory, the package's.
linked() {
	GOOS=$1 GOARCH=$2 go list "${build_flags[@]}" -deps \
		-f $'{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}\t{{.Dir}}\t{{$.Dir}}{{end}}{{end}}' "${@:3}"
}

heading() { printf '\n======== %s\n\n' "$*"; }

# notices reads what linked printed. A package may have terms of its own, beside those of its module.
notices() {
	local name top dir file found
	local -A seen
	echo "brig is under the Apache License 2.0. Its programs contain the following, under their own terms."
	heading "The Go standard library"
	cat "$(go env GOROOT)/LICENSE"
	heading "The exams' simulators"
	cat exam/simulators/NOTICE
	while IFS=$'\t' read -r name top dir; do
		found=
		for (( ; ${#dir} >= ${#top}; )); do
			for file in "$dir"/{LICEN[CS]E,[Ll]icen[cs]e,COPYING,NOTICE,PATENTS}*; do
				[[ -f $file && $file != *.go ]] || continue
				found=1
				[ -z "${seen[$file]:-}" ] || continue
				seen[$file]=1
				heading "$name: ${file#"$top"/}"
				cat "$file"
			done
			dir=${dir%/*}
		done
		[ -n "$found" ] || { echo "notices: $name has no licence file" >&2 && exit 1; }
	done < <(sort -u)
}

{
	linked "$1" "$2" ./cmd/brig
	linked linux "$2" ./cmd/brig-guest ./cmd/isolate
} | notices
