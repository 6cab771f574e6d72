#!/bin/bash
# debian.sh DIR RELEASE: make a minimal Debian in DIR, unless it is there: systemd, Python and Grid Engine, and no compiler.
# DEBIAN_MIRROR replaces debootstrap's own mirror.
set -euo pipefail
root=$1 release=$2
[[ ! -e $root/.complete ]] || exit 0
rm -rf --one-file-system "$root"
mkdir -p "$root"
unshare --mount debootstrap --variant=minbase "$release" "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
cp "$(dirname "$0")/packages.sh" "$root"
# python3-venv is only for the installation that is upgraded. The last three are for reading and typing.
unshare --mount bash -c 'mount -t proc proc "$0/proc" && exec chroot "$0" bash /packages.sh "$@"' "$root" \
  systemd procps python3 tzdata gridengine-{master,client,exec} python3-venv man-db bash-completion zsh
touch "$root/.complete"
