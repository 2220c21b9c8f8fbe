# shellcheck shell=bash
# The fleet's tests start their own NATS servers, on loopback. Debian puts the program in /usr/sbin.
apt_install nats-server
