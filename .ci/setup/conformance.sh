# shellcheck shell=bash
# The conformance suite imports pandas under the default policy, and the benchmark's test runs bubblewrap.
apt_install bubblewrap
python3 -c 'import pandas' 2>/dev/null || python3 -m pip install --quiet pandas
