#!/usr/bin/env bash
# go_build.sh MODULE_FOLDER OUTPUT PACKAGE...
# Every suite builds with these flags, so that they share Go's cache. No test needs optimised code, which is slow to make.
set -euo pipefail
CGO_ENABLED=0 exec go build -C "$1" -gcflags=all='-N -l -dwarf=false' -ldflags='-s -w' -o "$2" "${@:3}"
