#!/usr/bin/env bash
set -euo pipefail
[ -x .tools/postgresql/bin/postgres ] || micromamba create -y -q -p .tools/postgresql -c conda-forge postgresql=18.6
