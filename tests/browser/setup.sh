#!/usr/bin/env bash
# The console's tests drive the system's browsers. Debian keeps only their current versions, so they cannot be pinned.
set -euo pipefail

bash tests/replicas/setup.sh # Valkey

missing=()
command -v "${CHROMIUM:-chromium}" >/dev/null || missing+=(chromium)
command -v "${FIREFOX:-firefox-esr}" >/dev/null || missing+=(firefox-esr)
[ ${#missing[@]} = 0 ] && exit
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
  echo "install ${missing[*]}, or set CHROMIUM and FIREFOX to the paths of such browsers" >&2
  exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
