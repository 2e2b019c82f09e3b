#!/bin/sh
# Uninstalls a Helm release, unless that would delete a claim, as ARK's chart does.
# Usage: scripts/uninstall.sh RELEASE [--namespace NAMESPACE]
set -eu

# Helm goes by the release's manifest here, and ignores a mark on the claim itself.
if ! manifest=$(helm get manifest "$@" 2>&1); then
    case $manifest in
    *"release: not found"*) echo "$1 is not installed" && exit 0 ;;
    *) echo "$manifest" >&2 && exit 1 ;;
    esac
fi
unmarked=$(printf '%s\n---\n' "$manifest" | awk '
    /^kind: PersistentVolumeClaim/ { claim = 1 }
    /^ +helm.sh\/resource-policy: keep/ { kept = 1 }
    /^---/ { if (claim && !kept) print "yes"; claim = kept = 0 }')

if [ -n "$unmarked" ]; then
    echo "Uninstalling $1 would delete its claim and the files on it. Run 'make install' first, which protects it." >&2
    exit 1
fi
helm uninstall "$@" --ignore-not-found
