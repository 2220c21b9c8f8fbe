# shellcheck shell=bash
# The programs that tests drive through a sandbox's terminal.
apt_install vim-tiny tmux
