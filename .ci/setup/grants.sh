# shellcheck shell=bash
# The grants example is called with curl.
apt_install curl
