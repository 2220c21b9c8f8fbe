# shellcheck shell=bash
# Tools that need files outside /usr, which a sandbox must still be able to run.
apt_install netbase maven php-cli fp-compiler mono-mcs
