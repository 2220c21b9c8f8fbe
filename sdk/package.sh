#!/usr/bin/env bash
# Usage: package.sh OUT [GOOS/GOARCH BIN]
# Writes a wheel and an npm tarball to OUT. Given a platform, they carry brig, brig-guest and NOTICES from the directory BIN.
# It needs typescript/dist, and a $PYTHON with hatchling; "make sdk-packages" provides both.
set -euo pipefail
sdk=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
out=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$sdk"/typescript/{dist,package.json,README.md,LICENSE} "$work"
npm --prefix "$work" pkg delete scripts devDependencies

suffix=
if [ $# -gt 1 ]; then
	# The programs are static, so one wheel suits glibc and musl.
	case $2 in
	linux/amd64) os=linux cpu=x64 tag=manylinux_2_17_x86_64.musllinux_1_1_x86_64 ;;
	linux/arm64) os=linux cpu=arm64 tag=manylinux_2_17_aarch64.musllinux_1_1_aarch64 ;;
	darwin/amd64) os=darwin cpu=x64 tag=macosx_12_0_x86_64 ;;
	darwin/arm64) os=darwin cpu=arm64 tag=macosx_12_0_arm64 ;;
	windows/amd64) os=win32 cpu=x64 tag=win_amd64 ;;
	*) echo "no packages are made for $2" >&2 && exit 1 ;;
	esac
	program=brig suffix=-$os-$cpu
	[ $os != win32 ] || program=brig.exe
	mkdir "$work/bin"
	install -m 755 "$3/$program" "$3/brig-guest" "$work/bin"
	install -m 644 "$3/NOTICES" "$work/bin"
	npm --prefix "$work" pkg set "os[]=$os" "cpu[]=$cpu" "bin.brig=bin/$program"
	export BRIG_WHEEL_BIN=$work/bin BRIG_WHEEL_PLATFORM=$tag
fi

(cd "$sdk/python" && "${PYTHON:-python3}" -m hatchling build -t wheel -d "$out")
tarball=$(cd "$work" && npm pack --silent)
mv "$work/$tarball" "$out/${tarball%.tgz}$suffix.tgz"
echo "$out/${tarball%.tgz}$suffix.tgz"
