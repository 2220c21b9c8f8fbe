# shellcheck shell=bash
# The ordinary clients that the networks' test runs in a sandbox, and a server for one of them.
apt_install git curl python3-requests postgresql
