# shellcheck shell=bash
# The conformance suite imports pandas under the default policy, and the benchmark's test runs bubblewrap.
apt_install python3-pandas bubblewrap
