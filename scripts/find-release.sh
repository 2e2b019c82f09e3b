#!/bin/sh
# Prints the name of the Helm release that `make install` should upgrade or make.
# That is DEFAULT, unless there is none of that name and the namespace has one that began with ARK's chart.
# With several of those, it prints them all.
# Usage: scripts/find-release.sh DEFAULT [NAMESPACE]
set -eu

default=${1:?name the default release}
where=--namespace=${2:-$(helm env HELM_NAMESPACE)}

# The columns are separated by tabs, and the sixth is the chart.
releases=$(helm list "$where" --deployed --failed --pending --max 10000 --no-headers |
    awk -F '\t' '$6 ~ /^(mcp-filesystem|filesystem-mcp-server)-v?[0-9]/ { print $1 }')

found=
for release in $releases; do
    if [ "$release" = "$default" ]; then
        echo "$default"
        exit
    fi
    # ARK's older chart has the same name as ours, but never sets enableServiceLinks.
    manifest=$(helm get manifest "$where" "$release")
    case $manifest in
    *fsmcp/inherited*) found="$found $release" ;;
    *enableServiceLinks*) ;;
    *) found="$found $release" ;;
    esac
done

# An uninstall leaves the claim, which only a release of the same name takes up again.
if [ -z "$found" ] && command -v kubectl >/dev/null; then
    owner='{.items[?(@.metadata.annotations.fsmcp/inherited)].metadata.annotations.meta\.helm\.sh/release-name}'
    found=$(kubectl get pvc "$where" --context="${HELM_KUBECONTEXT:-}" --output="jsonpath=$owner" | tr ' ' '\n' | sort -u)
fi
echo ${found:-$default}
