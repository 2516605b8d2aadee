#!/usr/bin/env bash
# build.sh [go] [rust] [jvm]: compiles those servers into .tools/interop. Each toolchain's own cache makes a second run quick.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../../.." && pwd)
tools=$root/.tools/interop
mkdir -p "$tools/bin"

build_go() {
  bash "$root/tests/support/go_build.sh" "$here/go" "$tools/bin/" ./...
}

build_rust() {
  local target=${XDG_CACHE_HOME:-$HOME/.cache}/mcp-sidecar-tests/cargo
  cargo build -q --manifest-path "$here/rust/Cargo.toml" --target-dir "$target"
  install "$target/debug/rust_server" "$tools/bin/"
}

build_jvm() {
  local output=$tools/jvm
  cat "$here"/jvm/* | cmp -s - "$output/.built" && return
  rm -rf "$output" && mkdir -p "$output/tmp"
  MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC" \
    mvn -q -B -f "$here/jvm/pom.xml" -Doutput="$output" dependency:copy-dependencies kotlin:compile
  javac -nowarn -cp "$output/dependency/*" -d "$output/classes" "$here/jvm/JavaServer.java"
  cat "$here"/jvm/* > "$output/.built"
}

for toolchain in "$@"; do "build_$toolchain"; done
