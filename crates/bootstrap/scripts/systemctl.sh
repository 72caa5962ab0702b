#!/bin/sh
# Runs the node's systemctl, from a privileged pod that shares the node's processes.
exec nsenter -t 1 -m -- systemctl "$@"
