#!/usr/bin/env bash
# Installs the agent frameworks of docs/runs.md into .tools/frameworks.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
tools=$here/../../.tools/frameworks
mkdir -p "$tools"
cd "$tools"
export PATH=$PWD/node/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1

install_node_packages() {
  if ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null; then
    micromamba create -q -y -p "$PWD/node" -c conda-forge nodejs=24.16.0
    hash -r
  fi
  cmp -s "$here/package-lock.json" node_modules/.installed && return
  cp "$here/package.json" "$here/package-lock.json" .
  npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
  cp package-lock.json node_modules/.installed
}

install_python_packages() {
  cmp -s "$here/requirements.txt" python/.installed && return
  "$PYTHON" -m venv --clear --without-pip python
  "$PYTHON" -m pip --python python/bin/python install -q --no-deps --no-compile -r "$here/requirements.txt"
  cp "$here/requirements.txt" python/.installed
}

install_node_packages &
node_job=$!
install_python_packages
wait "$node_job"
