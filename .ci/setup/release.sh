# shellcheck shell=bash
# The tests of the Debian package read its manual pages, and have systemd check its unit.
apt_install man-db systemd
