# shellcheck shell=bash
# The further languages, and tools that need files outside /usr, which a sandbox must still be able to run.
#
# Most of a plain install's time would go to PyPy compiling every Python package on the machine, then and at
# each later install. So its compiler is left out, as are the manuals and the waits for the disk.
work=$(mktemp -d)
ln -s /bin/true "$work/pypy3compile"
cat >"$work/apt.conf" <<EOF
DPkg::Path "$work:/usr/sbin:/usr/bin:/sbin:/bin";
DPkg::Options {
	"--force-unsafe-io";
	"--path-exclude=/usr/bin/pypy3compile";
	"--path-exclude=/usr/lib/pypy3/runtime.d/*";
	"--path-exclude=/usr/share/doc/*";
	"--path-exclude=/usr/lib/ocaml/*.cmt";
	"--path-exclude=/usr/lib/ocaml/*.cmti";
	"--path-exclude=/usr/lib/ghc/ghc-[0-9]*/*.a";
};
EOF
APT_CONFIG=$work/apt.conf apt_install netbase maven php-cli fp-compiler mono-mcs pypy3 kotlin ruby ghc ocaml lua5.4 r-base-core sqlite3
rm -r "$work"
