#!/usr/bin/env bash
# Installs the Kubernetes programs, Compose and buildah, and lays out a base image. Needs Debian, micromamba and root.
set -euo pipefail
tools=$(cd "$(dirname "$0")/../.." && pwd)/.tools
programs=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 kustomize=5.8.1 etcd=3.4.16
  docker-compose=5.5.1 valkey-server=9.1.0)
python=python=3.14.8

if [ "$(cat "$tools/deploy/.installed" 2>/dev/null)" != "${programs[*]}" ]; then
  micromamba create -q -y -p "$tools/deploy" -c conda-forge "${programs[@]}"
  echo "${programs[*]}" > "$tools/deploy/.installed"
fi

base=$tools/deploy-base
if ! command -v buildah > /dev/null || [ "$(cat "$base/.installed" 2>/dev/null)" != "$python" ]; then
  apt-get update -qq
  apt-get install -qq -y --no-install-recommends buildah > /dev/null

  # Stands in for python:3.14-slim, so that the test needs no image registry: a shell, libc, and Python in /usr/local.
  rm -rf "$base"
  mkdir -p "$base"/{debs,etc/ssl/certs,proc,dev} && mkdir -m 1777 "$base/tmp"
  (cd "$base/debs" && apt-get download -qq libc6 libgcc-s1 libstdc++6 dash coreutils libacl1 libattr1 libselinux1 \
    libpcre2-8-0 2> /dev/null)
  for directory in bin lib lib64; do mkdir -p "$base/usr/$directory" && ln -s "usr/$directory" "$base/$directory"; done
  for package in "$base"/debs/*.deb; do dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$base"; done
  micromamba create -q -y --always-copy --no-pyc -p "$base/usr/local" --relocate-prefix /usr/local -c conda-forge "$python" pip
  cp /etc/ssl/certs/ca-certificates.crt "$base/etc/ssl/certs/"
  rm -rf "$base"/debs "$base"/usr/share "$base"/usr/local/{include,share,conda-meta}
  find "$base" -name __pycache__ -prune -exec rm -r {} +
  echo "$python" > "$base/.installed"
fi
