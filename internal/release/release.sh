#!/usr/bin/env bash
# Usage: release.sh DIR OS/ARCH...
# Writes an archive for each target, a Debian package for each Linux one, and their checksums. "make release" runs it.
set -euo pipefail
shopt -s inherit_errexit nullglob
umask 022
export CGO_ENABLED=0 LC_ALL=C TZ=UTC

readonly module=github.com/brig-sandbox/brig here=internal/release

fail() {
	echo "release: $*" >&2
	exit 1
}

[ $# -ge 2 ] || fail "name a directory and at least one target, such as linux/amd64"
dist=$1
shift
tools=(go git npm tar gzip sha256sum)
for target; do
	case $target in
	linux/amd64 | linux/arm64) tools+=(dpkg-deb) ;;
	windows/amd64) tools+=(zip) ;;
	darwin/amd64 | darwin/arm64) ;;
	*) fail "unknown target $target: choose among linux/amd64, linux/arm64, darwin/amd64, darwin/arm64 and windows/amd64" ;;
	esac
done
for tool in "${tools[@]}"; do
	command -v "$tool" >/dev/null || fail "$tool is missing: install it"
done

export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
if [ -z "${VERSION:-}" ]; then
	VERSION=$(git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null) ||
		VERSION=v0.0.0-$(date -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S)-$(git rev-parse --short=12 HEAD)
	[ -z "$(git status --porcelain)" ] || VERSION+=+dirty
fi
[[ $VERSION =~ ^v[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]] || fail "the version \"$VERSION\" is not of the form v1.2.3 or v1.2.3-rc.1"
read -ra build_flags <<<"${BUILD_FLAGS:-}"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"

# The overlay puts the engine where the embedwasm tag expects it, and leaves the checkout as it is.
fetch_engine() {
	engine_package=$(sed -n 's/^\tenginePackage *= "\(.*\)"$/\1/p' internal/sandbox/wasm/install.go)
	(cd "$work" && npm pack --ignore-scripts --prefer-offline --loglevel=error --prefix=. "$engine_package" >/dev/null)
	BRIG_HOME=$work/home BRIG_CONFIG='' go run "${build_flags[@]}" ./cmd/brig setup wasm --from "$work"/*.tgz --copy-to "$work/quickjs.wasm" 2>"$work/said" ||
		fail "$(cat "$work/said")"
	printf '{"Replace": {"internal/sandbox/wasm/quickjs.wasm": "%s"}}' "$work/quickjs.wasm" >"$work/overlay.json"
	build_flags+=(-tags embedwasm -overlay "$work/overlay.json")
}

# build OS ARCH COMMAND prints the program's path.
build() {
	local program=$work/programs/$1-$2/$3
	[ "$1" != windows ] || program+=.exe
	[ -e "$program" ] || GOOS=$1 GOARCH=$2 go build "${build_flags[@]}" -o "$program" \
		-ldflags "-s -w -X $module/internal/base/version.release=$VERSION" "./cmd/$3"
	echo "$program"
}

# stage OS ARCH fills $work/OS-ARCH/brig. The agent is always a Linux program: it runs inside sandboxes.
stage() {
	local tree=$work/$1-$2/brig brig guest
	brig=$(build "$1" "$2" brig)
	guest=$(build linux "$2" brig-guest)
	mkdir -p "$tree"
	cp -r "$brig" "$guest" LICENSE SECURITY.md README*.md docs "$work"/manual/{man,completions} "$tree"
	{
		bash $here/notices.sh "$1" "$2" "${build_flags[@]}"
		printf '\n======== %s\n\n' "$engine_package"
		tar -xzOf "$work"/*.tgz package/LICENSE
		cat $here/engine-notice.txt
	} >"$tree/NOTICES"
	if [ "$1" = linux ]; then
		cp "$(build "$1" "$2" isolate)" "$tree"
		cp docs/man/isolate.1 "$tree/man"
	fi
	settle "$tree"
}

# settle removes what differs between two builds of one commit.
settle() {
	chmod -R u=rwX,go=rX "$1"
	find "$1" -exec touch -h -d "@$SOURCE_DATE_EPOCH" {} +
}

archive() {
	local name=$work/out/brig_${VERSION#v}_$1_$2
	if [ "$1" = windows ]; then
		(cd "$work/$1-$2" && find brig | sort | zip -q -X "$name.zip" -@)
	else
		tar -C "$work/$1-$2" --sort=name --owner=0 --group=0 --numeric-owner -c brig | gzip -n >"$name.tar.gz"
	fi
}

package() {
	local tree=$work/linux-$1/brig root=$work/deb-$1 number=${VERSION#v}
	local share=$root/usr/share
	install -D -t "$root/usr/bin" "$tree"/{brig,brig-guest,isolate}
	install -D -m 644 -t "$share/man/man1" "$tree"/man/*
	gzip -9n "$share"/man/man1/*
	install -D -m 644 -t "$share/bash-completion/completions" "$tree/completions/brig"
	install -D -m 644 -t "$share/zsh/vendor-completions" "$tree/completions/_brig"
	install -D -m 644 -t "$share/fish/vendor_completions.d" "$tree/completions/brig.fish"
	install -D -m 644 -t "$root/usr/lib/systemd/system" $here/debian/brig.service
	install -D -m 644 -t "$root/etc/brig" $here/debian/config.toml
	mkdir -p "$share/doc/brig"
	cp -r "$tree"/{*.md,docs} "$share/doc/brig"
	cat "$tree"/{NOTICES,LICENSE} >"$share/doc/brig/copyright"

	install -D -t "$root/DEBIAN" $here/debian/{postinst,prerm,postrm}
	echo /etc/brig/config.toml >"$root/DEBIAN/conffiles"
	(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
	# To dpkg a tilde sorts before the release, as a hyphen does in Go's versions.
	sed -e "s/@VERSION@/${number//-/\~}/" -e "s/@ARCH@/$1/" -e "s/@SIZE@/$(du -sk --apparent-size "$root/usr" | cut -f1)/" \
		$here/debian/control >"$root/DEBIAN/control"
	settle "$root"
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$work/out/brig_${number}_$1.deb" >/dev/null
}

go run "${build_flags[@]}" ./$here/manual "$work/manual" "$VERSION"
fetch_engine
for target; do
	echo "building brig $VERSION for $target"
	stage "${target%/*}" "${target#*/}"
	archive "${target%/*}" "${target#*/}"
	[ "${target%/*}" != linux ] || package "${target#*/}"
done
(cd "$work/out" && sha256sum brig_* >SHA256SUMS)

# An earlier release goes only now, so that a failed build loses nothing.
mkdir -p -- "$dist"
rm -f -- "$dist"/brig_*.{tar.gz,zip,deb}
mv -- "$work"/out/* "$dist"
cat -- "$dist/SHA256SUMS"
