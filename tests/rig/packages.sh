#!/bin/bash
# packages.sh PACKAGE...: install those that are missing, and start none of their services.
set -euo pipefail
missing=()
for package; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
((${#missing[@]})) || exit 0
if ((EUID)); then
  echo "Only root can install ${missing[*]}. The tests also add users, so run them on a throwaway machine." >&2
  exit 1
fi
if [[ ! -e /usr/sbin/policy-rc.d ]]; then
  printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
  chmod +x /usr/sbin/policy-rc.d
  trap 'rm /usr/sbin/policy-rc.d' EXIT
fi
echo 'gridengine-common shared/gridengineconfig boolean false' | debconf-set-selections
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
