#!/usr/bin/env bash
# Runs tests against the build of `make compiled`, in a copy of the checkout, where compiled files may lie beside the source.
set -euo pipefail
cd "$(dirname "$0")/.."
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

bash tests/support/copy_checkout.sh "$copy"
ln -s "$PWD/.tools" "$copy/.tools"
rm -r "$copy/mcp_sidecar"
cp -a .build/compiled/. "$copy"

cd "$copy"
export PYTHONPATH=$copy PYTHONDONTWRITEBYTECODE=
"$PYTHON" -m mcp_sidecar --version | grep '(compiled)'
# The suites that run compiled code, with their property tests and the fuzzers. The rest only read what it has written.
suites=(tests/{proxy,stdio,protocol,tracking,verdicts,redaction,identity,metrics,otlp,audit,test_discreet.py}
  tests/reliability/test_fuzz.py)
if [ $# = 0 ]; then set -- "${suites[@]}"; fi
"$PYTHON" -m pytest -q -n 3 "$@"
