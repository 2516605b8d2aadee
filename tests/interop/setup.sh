#!/usr/bin/env bash
# Installs the other SDKs and the official test programs into .tools/interop. Needs Go, Cargo, a JDK and Maven.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
tools=$here/../../.tools/interop
mkdir -p "$tools"
cd "$tools"
export PATH=$PWD/node/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1

install_node_packages() {
  if ! node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' 2>/dev/null; then
    command -v micromamba >/dev/null || { echo "install Node.js 24 or later, or micromamba" >&2; return 1; }
    micromamba create -q -y -p "$PWD/node" -c conda-forge nodejs=24.16.0
    hash -r
  fi
  # Node looks for packages above the script, so the scripts must appear to be here.
  ln -sfn "$here/peers" peers
  cmp -s "$here/package-lock.json" node_modules/.installed && return
  cp "$here/package.json" "$here/package-lock.json" .
  npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
  cp package-lock.json node_modules/.installed
}

install_python() {
  local pins=$here/requirements-$1.txt
  cmp -s "$pins" "$1/.installed" && return
  "$PYTHON" -m venv --clear --without-pip "$1"
  "$PYTHON" -m pip --python "$1/bin/python" install -q --no-deps --no-compile -r "$pins"
  cp "$pins" "$1/.installed"
}

# The server that the Python SDK runs the conformance suite against is in its source distribution only.
install_conformance_server() {
  local version
  version=$("$PYTHON" -c 'import importlib.metadata as m; print(m.version("mcp"))')
  [ -f "conformance-server/mcp-$version.tar.gz" ] && [ -d conformance-server/mcp_everything_server ] && return
  "$PYTHON" -m pip download -q --no-deps --no-binary mcp -d conformance-server "mcp==$version"
  tar -xzf "conformance-server/mcp-$version.tar.gz" -C conformance-server --strip-components 4 \
    "mcp-$version/examples/servers/everything-server/mcp_everything_server"
}

started=()
install_node_packages & started+=($!)
install_python sdk1 & started+=($!)
install_python fastmcp & started+=($!)
install_conformance_server & started+=($!)
bash "$here/peers/build.sh" go rust jvm & started+=($!)
for job in "${started[@]}"; do wait "$job"; done
