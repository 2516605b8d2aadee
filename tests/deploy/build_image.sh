#!/usr/bin/env bash
# Builds the Dockerfile on the bases that setup.sh lays out, and leaves the image's files and settings in .build/image.
set -euo pipefail
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$scratch/root" --runroot "$scratch/run" --storage-driver vfs "$@"; }

rm -rf .build/image
variables=(PATH=/usr/local/bin:/usr/bin PIP_CERT=/etc/ssl/certs/ca-certificates.crt)
variables+=(${PIP_INDEX_URL:+"PIP_INDEX_URL=$PIP_INDEX_URL"})
variables+=(MYPYC_OPT_LEVEL=0) # much quicker to build, and `make test-compiled` tests the optimised code
for name in base builder; do
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$PWD/.tools/deploy-$name" /
  buildah config "${variables[@]/#/--env=}" "$container"
  buildah commit --quiet --rm "$container" "localhost/$name" >/dev/null
done

# From a copy, because buildah walks the whole folder, in which tests may be creating and removing files.
bash tests/support/copy_checkout.sh "$scratch/context"
buildah build --pull-never --build-arg=BASE=localhost/base --build-arg=BUILD_BASE=localhost/builder \
  --tag=localhost/mcp-sidecar "$scratch/context" >"$scratch/log" 2>&1 || { cat "$scratch/log"; exit 1; }

mkdir -p .build/image
container=$(buildah from --pull-never localhost/mcp-sidecar)
mv "$(buildah mount "$container")" .build/image/root
buildah inspect --type=image localhost/mcp-sidecar >.build/image/inspect.json
