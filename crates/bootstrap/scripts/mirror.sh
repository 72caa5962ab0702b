#!/bin/sh
# Makes the registry a mirror on this node, or undoes that. Every line of Berth's in a file that it
# shares ends with the mark, and no other line is ever removed.
set -eu
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=node.sh
. "$here/node.sh"

mark=' # managed by Berth'

# Prints a file's other lines.
unmarked() {
  [ ! -f "$1" ] || sed "/$mark\$/d" "$1"
}

# Prints Berth's lines, wherever they stand in the file.
marked() {
  [ ! -f "$1" ] || sed -n "s/^ *\\(.*\\)$mark\$/\\1/p" "$1" | sort
}

# Undoes the last hosts.toml that was written, unless it is the one given.
leave_containerd() {
  [ -f "$state/hosts-file" ] || return 0
  old=$BERTH_ROOT$(cat "$state/hosts-file")
  [ "$old" != "$1" ] || return 0
  rest=$(unmarked "$old")
  if [ -n "$rest" ]; then
    write "$old" 600 "$rest"
  else
    rm -f "$old"
    rmdir "${old%/*}" 2>/dev/null || true
  fi
  rm "$state/hosts-file"
}

# Fails if the node's runtime would never read the mirror. The running containerd is asked for its
# settings. Where systemd does not run it, its usual file is read.
check_containerd() {
  pid=$("$BERTH_SYSTEMCTL" show --property=MainPID containerd | sed -n 's/^MainPID=\([1-9].*\)/\1/p')
  config='' version=''
  if [ -n "$pid" ]; then
    config=$(tr '\0' '\n' <"$BERTH_ROOT/proc/$pid/cmdline" | tr '=' '\n' |
      sed -nE '/^--?(c|config)$/{n;p;}')
  elif is_active crio; then
    fail "this node runs CRI-O, for which Berth cannot set up a mirror"
  fi
  config=${config:-/etc/containerd/config.toml}
  written=$(cat "$BERTH_ROOT$config" 2>/dev/null) || [ -n "$pid" ] || return 0
  effective=$written
  if [ -n "$pid" ]; then
    version=$(sh "$here/on-node.sh" "/proc/$pid/exe" --version |
      sed -nE 's/^[^ ]+ [^ ]+ v?([0-9]+\.[0-9]+).*/\1/p')
    given=${written:+$config}
    effective=$(sh "$here/on-node.sh" "/proc/$pid/exe" --config "${given:-/dev/null}" config dump) ||
      fail "containerd cannot read $config"
  fi
  format=$(printf '%s\n' "$written" | sed -n 's/^ *version *= *\([0-9]*\).*/\1/p')
  format=${format:-${written:+1}}
  problem=$(printf '%s\n' "$effective" |
    FOLDER=$1 VERSION=$version FILE=$config FORMAT=$format awk -f "$here/containerd.awk")
  [ -z "$problem" ] || fail "$problem"
}

# containerd reads hosts.toml at each pull, so nothing is restarted.
join_containerd() {
  path=$(setting hosts-file)
  file=$BERTH_ROOT$path
  refuse_link "$file"
  leave_containerd "$file"
  holds "$state/hosts-file" "$path" || write "$state/hosts-file" 600 "$path"
  [ "$(marked "$file")" != "$(sort "$BERTH_SETTINGS/hosts.toml")" ] || return 0
  if unmarked "$file" | grep -qFf "$BERTH_SETTINGS/endpoint"; then
    fail "$path has an entry for the registry that is not Berth's: remove it"
  fi
  write "$file" 600 "$(unmarked "$file" && sed "s/\$/$mark/" "$BERTH_SETTINGS/hosts.toml")"
}

# Prints the unit that runs this node. One that owes a restart may be down because of it.
find_unit() {
  for unit in k3s k3s-agent rke2-server rke2-agent; do
    if [ -f "$state/restart-$unit" ] || is_active "$unit"; then
      echo "$unit"
      return
    fi
  done
}

registries_file() {
  echo "$BERTH_ROOT/etc/rancher/${1%%-*}/registries.yaml"
}

join_k3s() {
  unit=$(find_unit)
  [ -n "$unit" ] || fail "none of k3s, k3s-agent, rke2-server and rke2-agent is running"
  file=$(registries_file "$unit")
  refuse_link "$file"
  if [ "$(marked "$file")" != "$(sort "$BERTH_SETTINGS/mirrors" "$BERTH_SETTINGS/configs")" ]; then
    merged=$(unmarked "$file" | MARK=$mark awk -f "$here/registries.awk") ||
      fail "${file#"$BERTH_ROOT"} $merged"
    owe_restart "$unit"
    write "$file" 600 "$merged"
  fi
  settle_restart "$unit"
}

leave_k3s() {
  for flavour in k3s rke2; do
    file=$(registries_file "$flavour")
    [ -n "$(marked "$file")" ] || continue
    unit=$(find_unit)
    [ "${unit%%-*}" != "$flavour" ] || owe_restart "$unit"
    if unmarked "$file" | grep -qvE '^(mirrors:|configs:)?$'; then
      write "$file" 600 "$(unmarked "$file")"
    else
      rm "$file"
    fi
  done
  for unit in k3s k3s-agent rke2-server rke2-agent; do
    settle_restart "$unit"
  done
}

# Their folders are there even while their units are starting.
has_k3s() {
  [ -d "$BERTH_ROOT/var/lib/rancher/k3s/agent" ] || [ -d "$BERTH_ROOT/var/lib/rancher/rke2/agent" ] ||
    [ -n "$(find_unit)" ]
}

runtime=$(setting runtime)
if [ "$BERTH_MODE" = remove ]; then
  leave_containerd ''
  leave_k3s
elif [ "$runtime" = k3s ] || { [ "$runtime" = auto ] && has_k3s; }; then
  join_k3s
  leave_containerd ''
else
  # Theirs is a containerd of their own, beside any that the node has for Docker.
  has_k3s || check_containerd "$(dirname "$(dirname "$(setting hosts-file)")")"
  leave_k3s
  join_containerd
fi
tidy
