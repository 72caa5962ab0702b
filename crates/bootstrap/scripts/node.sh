# shellcheck shell=sh
# What the node scripts share. They are given no default for anything that locates the node:
#   BERTH_ROOT       where the node's root folder is mounted
#   BERTH_SYSTEMCTL  a program that runs the node's systemctl
#   BERTH_SETTINGS   a folder with a file per setting
#   BERTH_MODE       install, remove, or idle to do nothing
: "${BERTH_ROOT:?}" "${BERTH_SYSTEMCTL:?}" "${BERTH_SETTINGS:?}" "${BERTH_MODE:?}"
export LC_ALL=C
state=$BERTH_ROOT/var/lib/berth

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

case $BERTH_MODE in
install | remove) ;;
idle) exit 0 ;;
*) fail "unknown mode $BERTH_MODE" ;;
esac

setting() {
  cat "$BERTH_SETTINGS/$1"
}

is_active() {
  "$BERTH_SYSTEMCTL" is-active --quiet "$1"
}

invocation() {
  "$BERTH_SYSTEMCTL" show --property=InvocationID "$1"
}

# An absolute link would lead into this container, and a rename would replace any link.
refuse_link() {
  [ ! -L "$1" ] || fail "${1#"$BERTH_ROOT"} is a symbolic link, which Berth does not follow"
}

# holds FILE TEXT
holds() {
  [ -f "$1" ] && [ "$(cat "$1")" = "$2" ]
}

# write FILE MODE TEXT: no reader sees half of it. printf is built in, so TEXT is on no command line.
write() {
  mkdir -p "${1%/*}"
  (umask 077 && printf '%s\n' "$3" >"$1.berth-new")
  chmod "$2" "$1.berth-new"
  mv -f "$1.berth-new" "$1"
}

# Called before a unit's file is changed, so that a run that dies in between still owes the restart.
owe_restart() {
  write "$state/restart-$1" 600 "$(invocation "$1")"
}

# A unit that has started since owes nothing: its restart may be what ended the last run.
settle_restart() {
  [ -f "$state/restart-$1" ] || return 0
  if holds "$state/restart-$1" "$(invocation "$1")" || ! is_active "$1"; then
    echo "restarting $1"
    "$BERTH_SYSTEMCTL" restart "$1" || fail "$1 did not restart"
  fi
  rm "$state/restart-$1"
}

tidy() {
  rmdir "$state" 2>/dev/null || true
}
