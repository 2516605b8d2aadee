#!/usr/bin/env bash
set -euo pipefail
bash tests/replicas/setup.sh &
valkey=$!
target=.tools/atheris-$("$PYTHON" -c 'import sys; print(sys.implementation.cache_tag)')
[ -d "$target/atheris" ] || "$PYTHON" -m pip install -q --target "$target" \
  'atheris==3.0.0; python_version < "3.12"' 'atheris==3.1.0; python_version >= "3.12"'
wait $valkey
