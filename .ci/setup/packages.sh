# shellcheck shell=bash
# Real packages, downloaded by the ordinary clients, for the indexes that the mirror's tests start on loopback.
apt_install postgresql python3-pip python3-venv dpkg-dev gnupg xz-utils
(
	set -euo pipefail
	dir=/var/cache/brig-test/packages
	[ ! -e "$dir/ready" ] || exit 0
	work=$(mktemp -d)
	trap 'GNUPGHOME=$work gpgconf --kill all; rm -rf "$work"' EXIT
	rm -rf "$dir"
	mkdir -p "$dir"/{pypi,npm,go,crates,apt/pool/main,tools}
	cd "$work"

	/usr/bin/python3 -m pip download --quiet --only-binary :all: --dest "$dir/pypi" \
		numpy six==1.16.0 python-dateutil==2.9.0.post0 pyflakes==3.2.0
	/usr/bin/python3 -m pip install --quiet --upgrade --root-user-action ignore --target "$dir/tools" uv

	npm pack --silent --pack-destination "$dir/npm" is-odd@3.0.1 is-number@6.0.0 is-number@7.0.0 semver@7.6.3 @types/semver@7.5.8 >/dev/null

	GOMODCACHE=$work/go GOFLAGS=-modcacherw go mod download github.com/inconshreveable/mousetrap@v1.1.0 github.com/BurntSushi/toml@v1.4.0
	cp -r go/cache/download/github.com "$dir/go"

	cargo new --quiet --vcs none crates
	(cd crates && cargo add --quiet itoa@=1.0.11 && cargo fetch --quiet)
	cp "${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/itoa-1.0.11.crate "$dir/crates"

	# A repository with the suite "test", signed with a key that is then thrown away.
	cd "$dir/apt/pool/main"
	apt-get download -qq -o APT::Sandbox::User=root hello python3-pytest python3-attr python3-iniconfig python3-more-itertools \
		python3-packaging python3-pkg-resources python3-pluggy python3-py
	cd "$dir/apt"
	arch=$(dpkg --print-architecture)
	packages=main/binary-$arch/Packages
	mkdir -p "dists/test/${packages%/*}"
	dpkg-scanpackages pool 2>/dev/null >"dists/test/$packages"
	cd dists/test
	xz --keep --force "$packages"
	{
		printf 'Suite: test\nCodename: test\nDate: %s\nArchitectures: %s\nComponents: main\nSHA256:\n' "$(date -Ru)" "$arch"
		for file in "$packages" "$packages.xz"; do
			echo " $(sha256sum <"$file" | cut -d' ' -f1) $(stat -c %s "$file") $file"
		done
	} >Release
	export GNUPGHOME=$work
	gpg --quiet --batch --passphrase '' --quick-generate-key test@example.com ed25519 sign never 2>/dev/null
	gpg --quiet --batch --yes --clearsign --output InRelease Release
	gpg --export >"$dir/apt/key.gpg"

	chmod -R a+rX "$dir"
	# A user other than root cannot reach a toolchain in root's home.
	rust=$(rustc --print sysroot)
	mkdir "$dir/rust"
	cp -al "$rust"/{bin,lib} "$dir/rust" 2>/dev/null || cp -a "$rust"/{bin,lib} "$dir/rust"
	touch "$dir/ready"
)
