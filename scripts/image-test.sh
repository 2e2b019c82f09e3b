#!/bin/sh
# Runs the restart walk-through in an image: two containers, one after the other, on one volume and a read-only root.
# Usage: scripts/image-test.sh docker|podman|buildah IMAGE
set -eu

engine=${1:?name the engine: docker, podman or buildah}
image=${2:?name the image}
walkthrough=$(dirname "$0")/../tests/deploy/walkthrough.py

if [ "$engine" = buildah ]; then
    # Mounting a container's root takes root, or Buildah's user namespace.
    [ "$(id -u)" = 0 ] || exec buildah unshare "$0" "$@"
    volume=$(mktemp -d)
    container=
    trap '[ -z "$container" ] || buildah rm "$container" >/dev/null; rm -rf "$volume"' EXIT
    chown 1000:1000 "$volume"
    run() {
        container=$(buildah from --pull-never "$image")
        # `buildah run` has no --read-only, and makes its mount points in /etc and /run as it starts.
        root=$(buildah mount "$container")
        touch "$root/etc/hosts" "$root/etc/hostname" "$root/etc/resolv.conf"
        unshare --mount sh -c 'mount --bind -o ro "$0" "$0" && mount -t tmpfs -o mode=755 run "$0/run" && exec "$@"' \
            "$root" buildah run --volume "$volume:/data" "$container" python - "$@" <"$walkthrough"
        buildah rm "$container" >/dev/null
        container=
    }
else
    volume=$("$engine" volume create)
    trap '"$engine" volume rm "$volume" >/dev/null' EXIT
    run() {
        "$engine" run --rm --interactive --read-only --network none --cap-drop ALL --volume "$volume:/data" \
            --entrypoint python "$image" - "$@" <"$walkthrough"
    }
fi

run before
run after
echo "$image passed"
