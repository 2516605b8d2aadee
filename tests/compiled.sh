#!/usr/bin/env bash
# Runs tests against the compiled build, in a copy of the checkout, so that no compiled file stays in this one.
set -euo pipefail
cd "$(dirname "$0")/.."
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

bash tests/reliability/setup.sh
git ls-files -z --cached --others --exclude-standard | tar --create --null --files-from - | tar --extract -C "$copy"
ln -s "$PWD/.tools" "$copy/.tools"
HATCH_BUILD_HOOKS_ENABLE=1 "$PYTHON" -m pip install -q --no-deps --upgrade --target "$copy" .

cd "$copy"
export PYTHONPATH=$copy
"$PYTHON" -m mcp_sidecar --version | grep '(compiled)'
# The suites that run compiled code, with their property tests and the fuzzers. The rest only read what it has written.
suites=(tests/{proxy,stdio,protocol,tracking,verdicts,redaction,identity,metrics,otlp,audit,test_discreet.py}
  tests/reliability/test_fuzz.py)
if [ $# = 0 ]; then set -- "${suites[@]}"; fi
"$PYTHON" -m pytest -q -n 3 "$@"
