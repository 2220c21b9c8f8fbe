# shellcheck shell=bash
# The further languages, and tools that need files outside /usr, which a sandbox must still be able to run.
apt_install netbase maven php-cli fp-compiler mono-mcs pypy3 kotlin ruby ghc ocaml lua5.4 r-base-core sqlite3
