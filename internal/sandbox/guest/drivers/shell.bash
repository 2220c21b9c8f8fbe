# shellcheck shell=bash
# The kept shell. Its loop is in shell.go, because a script must run outside every function and on line 1.
#
# Bash cannot be stopped from leaving after exit, set -e or SIGINT. So on its way out it writes down its state, and
# becomes a new Bash that reads it from descriptor 4. The process, and so its children, stay.

# Scripts pick low descriptors for themselves, so these are high where the limit on open files allows.
if { true 252<&3; } 2>/dev/null; then
  exec 250<&3 251>&1 252>&2 3<&-
  __brig_channel=250 __brig_out=251 __brig_err=252
else
  exec {__brig_channel}<&3 {__brig_out}>&1 {__brig_err}>&2 3<&-
fi
__brig_bash=$BASH __brig_driver=$1 __brig_loop=$BASH_EXECUTION_STRING __brig_id='' __brig_undo=''

# Reads statements, each after its length, until they have described a script.
__brig_next() {
  local LC_ALL=C TMOUT=0 IFS=$' \t\n' __brig_size __brig_statement
  __brig_args=() __brig_input=() __brig_enter=''
  while [[ ! $__brig_id ]]; do
    builtin read -r -u "$__brig_channel" __brig_size || __brig_quit
    [[ $__brig_size ]] || continue
    builtin read -r -u "$__brig_channel" -N "$__brig_size" __brig_statement || __brig_quit
    builtin eval "$__brig_statement"
  done
  builtin trap '{ __brig_again 130; } 2>/dev/null' INT
}

__brig_quit() {
  builtin trap - EXIT
  builtin exit "${1-0}"
}

__brig_export() {
  if [[ ! -v $1 ]]; then
    __brig_undo+="builtin unset -v $1;"
  else
    builtin printf -v __brig_undo '%s%s=%q;' "$__brig_undo" "$1" "${!1}"
    [[ ${!1@a} == *x* ]] || __brig_undo+="builtin export -n $1;"
  fi
  builtin export "$1=$2"
}

__brig_cd() {
  builtin printf -v __brig_undo '%sbuiltin cd -- %q; OLDPWD=%q;' "$__brig_undo" "$PWD" "${OLDPWD-}"
  builtin cd -- "$1"
}

__brig_done() {
  builtin trap '' INT
  builtin set +aeuvx +o pipefail
  builtin trap - ERR DEBUG RETURN
  [[ $__brig_id ]] || return 0
  builtin eval "$__brig_undo"
  builtin printf '\n{"done":{"id":%d,"exit_code":%d}}\n' "$__brig_id" "$1" >&"$__brig_channel" || __brig_quit "$1"
  __brig_id='' __brig_undo=''
}

__brig_state() {
  builtin umask -p
  builtin printf 'OLDPWD=%q\n' "${OLDPWD-}"
  builtin echo 'shopt -s extglob'
  builtin declare -f
  builtin shopt -p
  builtin set +o
  builtin trap -p EXIT
  builtin alias -p
  IFS=$'\n'
  for __brig_name in $(builtin compgen -v); do
    case $__brig_name in
      __brig_* | BASH | BASHOPTS | BASHPID | BASH_[!E]* | BASH_EXECUTION_STRING | COMP_WORDBREAKS | DIRSTACK | EPOCH*SECONDS | EPOCHREALTIME) ;;
      EUID | FUNCNAME | GROUPS | HISTCMD | IFS | LINENO | PIPESTATUS | PPID | RANDOM | SHELLOPTS | SRANDOM | UID | _) ;;
      # Each unset uncovers what a function's local variable hid. The global one comes last, and wins.
      *) while builtin declare -p "$__brig_name" && builtin unset -n "$__brig_name" && builtin unset -v "$__brig_name"; do :; done ;;
    esac
  done
}

__brig_again() {
  [[ $BASHPID == "$$" ]] || return 0 # a child that was killed before it could drop the traps
  __brig_done "$1"
  # An empty line precedes each request. Once that has come, no SIGINT for the last script is on its way.
  TMOUT=0 builtin read -r -u "$__brig_channel" _ || __brig_quit
  __brig_saved=$(__brig_state) || __brig_quit 1
  builtin trap - INT
  exec 3<&"$__brig_channel" >&"$__brig_out" 2>&"$__brig_err" </dev/null 4<<<"$__brig_saved" || __brig_quit 1
  exec {__brig_channel}<&- {__brig_out}>&- {__brig_err}>&-
  exec -c "$__brig_bash" -c "$__brig_loop" bash "$__brig_driver" again
}

trap '' INT
trap '{ __brig_again $?; } 2>/dev/null' EXIT
# These would run the trap above too, which could not tell them from an exit.
for __brig_name in HUP TERM USR1 USR2 ALRM PIPE XCPU XFSZ ABRT; do
  # shellcheck disable=SC2064
  trap "builtin trap - EXIT $__brig_name; builtin kill -$__brig_name \$BASHPID" "$__brig_name"
done
shopt -s expand_aliases
if [[ ${2-} ]]; then
  IFS='' read -r -d '' -u 4 __brig_saved
  exec 4<&-
  eval "$__brig_saved" 2>/dev/null
  unset __brig_saved
else
  printf '{"ready":true}\n' >&"$__brig_channel"
fi
