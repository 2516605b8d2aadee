#!/usr/bin/env bash
set -euo pipefail
[ -x .tools/valkey/bin/valkey-server ] || micromamba create -y -q -p .tools/valkey -c conda-forge valkey-server=9.1.0
