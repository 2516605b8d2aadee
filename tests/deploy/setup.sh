#!/usr/bin/env bash
# Installs the Kubernetes programs, Compose, buildah, the Collector and Jaeger, and lays out two base images.
# Needs Debian, root, micromamba and Go.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
tools=$(cd "$here/../.." && pwd)/.tools
programs=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 kustomize=5.8.1 etcd=3.4.16
  docker-compose=5.5.1 valkey-server=9.1.0)
python=python=3.14.8

if [ "$(cat "$tools/deploy/.installed" 2>/dev/null)" != "${programs[*]}" ]; then
  micromamba create -q -y -p "$tools/deploy" -c conda-forge "${programs[@]}"
  echo "${programs[*]}" > "$tools/deploy/.installed"
fi

base=$tools/deploy-base
builder=$tools/deploy-builder
if ! hash buildah ip curl 2> /dev/null || [ "$(cat "$base/.installed" 2>/dev/null)" != "$python" ]; then
  apt-get update -qq
  apt-get install -qq -y --no-install-recommends buildah iproute2 curl > /dev/null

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

# Stands in for python:3.14, which adds a compiler and Python's headers.
if [ "$(cat "$builder/.installed" 2>/dev/null)" != "$python" ]; then
  rm -rf "$builder"
  cp -a "$base" "$builder"
  rm -rf "$builder"/{.installed,usr/local}
  micromamba create -q -y --always-copy --no-pyc -p "$builder/usr/local" --relocate-prefix /usr/local -c conda-forge \
    "$python" pip gcc=14
  echo "$python" > "$builder/.installed"
fi

# Debian and conda-forge have no Collector, and no Jaeger that takes OTLP. Go's cache makes a second build quick.
build() { bash "$here/../support/go_build.sh" "$here/$1" "$tools/telemetry/" "$2"; }
build collector .
build jaeger github.com/jaegertracing/jaeger/cmd/all-in-one
bash "$here/../interop/peers/build.sh" go

build definitions sigs.k8s.io/controller-tools/cmd/controller-gen
cd "$here/definitions"
go list -deps . > /dev/null  # downloads the packages that controller-gen reads
"$tools/telemetry/controller-gen" crd:allowDangerousTypes=true,maxDescLen=0 "output:crd:dir=$tools/definitions" \
  paths=github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1 \
  paths=github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1
