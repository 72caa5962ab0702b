#!/bin/sh
# Has systemd-resolved send the cluster's domain to the cluster's DNS, or undoes that.
#
# CoreDNS takes its upstream servers from the resolv.conf that systemd-resolved writes, and would
# loop if it found itself there. That file cannot name a port, so a server on another port than 53
# should be left out of it. This checks that it was, and backs out if not.
set -eu
# shellcheck source-path=SCRIPTDIR source=node.sh
. "$(dirname "$0")/node.sh"

unit=systemd-resolved
file=$BERTH_ROOT/etc/systemd/resolved.conf.d/berth-cluster-dns.conf
upstreams=$BERTH_ROOT/run/systemd/resolve/resolv.conf

leave() {
  if [ -f "$file" ]; then
    if is_active "$unit"; then owe_restart "$unit"; fi
    rm "$file"
  fi
  settle_restart "$unit"
}

# Global servers form one list, and any of them may be asked for any name.
refuse_other_servers() {
  for other in "$BERTH_ROOT"/etc/systemd/resolved.conf \
    "$BERTH_ROOT"/etc/systemd/resolved.conf.d/*.conf \
    "$BERTH_ROOT"/run/systemd/resolved.conf.d/*.conf \
    "$BERTH_ROOT"/usr/lib/systemd/resolved.conf.d/*.conf; do
    if [ "$other" != "$file" ] && grep -qsE '^[[:space:]]*DNS[[:space:]]*=[[:space:]]*[^[:space:]]' "$other"; then
      fail "${other#"$BERTH_ROOT"} sets global DNS servers, which would be asked in the cluster's place"
    fi
  done
}

join() {
  [ -f "$state/restart-$unit" ] || is_active "$unit" || fail "$unit is not running"
  refuse_other_servers
  if ! holds "$file" "$(setting resolved.conf)"; then
    owe_restart "$unit"
    write "$file" 644 "$(setting resolved.conf)"
  fi
  settle_restart "$unit"
  if grep -qsxF "nameserver $(setting address)" "$upstreams"; then
    leave
    tidy
    fail "this $unit offers the cluster's DNS to CoreDNS as an upstream, which would loop"
  fi
}

if [ "$BERTH_MODE" = remove ]; then leave; else join; fi
tidy
