# The grants example is called with curl.
command -v curl >/dev/null || apt_install curl
