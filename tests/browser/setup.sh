#!/usr/bin/env bash
# The console's tests drive the system's Chromium. Debian keeps only its current version, so it cannot be pinned.
set -euo pipefail

command -v "${CHROMIUM:-chromium}" >/dev/null && exit
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
  echo "install Chromium, or set CHROMIUM to the path of a browser like it" >&2
  exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium >/dev/null
