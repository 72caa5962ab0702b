#!/bin/sh
# Runs a program of the node's among the node's files, from a privileged pod that shares its processes.
exec nsenter -t 1 -m -- "$@"
