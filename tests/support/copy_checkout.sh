#!/usr/bin/env bash
# copy_checkout.sh FOLDER: the files as they are now, committed or not, less what git ignores.
set -euo pipefail
mkdir -p "$1"
git ls-files -z --cached --others --exclude-standard | tar --create --null --files-from - | tar --extract -C "$1"
