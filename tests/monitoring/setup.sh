#!/usr/bin/env bash
# Puts Prometheus, promtool, Alertmanager and Helm into .tools/monitoring/bin, unless they are on the PATH.
set -euo pipefail

tools=$(cd "$(dirname "$0")/../.." && pwd)/.tools/monitoring
mkdir -p "$tools/bin"
cd "$tools"
export PATH=$tools/bin:$PATH

have() { for program; do command -v "$program" >/dev/null || return 1; done; }

# Debian's packages are unpacked, not installed, so that no service is started.
install_prometheus() {
  have prometheus promtool alertmanager && return
  have apt-get || { echo "put prometheus, promtool and alertmanager on the PATH" >&2; return 1; }
  mkdir -p apt/lists/partial
  local apt=(apt-get -qq -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  (cd apt && "${apt[@]}" download 'prometheus=2.42.*' 'prometheus-alertmanager=0.25.*')
  for package in apt/*.deb; do dpkg-deb -x "$package" debian; done
  rm -r apt
  # Debian's Alertmanager does not start without its templates in this one place.
  local templates=/usr/share/prometheus/alertmanager as_root=
  [ "$(id -u)" = 0 ] || as_root=sudo
  [ -f $templates/default.tmpl ] || $as_root install -D -m 644 -t $templates debian$templates/*.tmpl
  ln -sf ../debian/usr/bin/prometheus ../debian/usr/bin/promtool bin/
  ln -sf ../debian/usr/bin/prometheus-alertmanager bin/alertmanager
}

install_helm() {
  have helm && return
  have micromamba || { echo "put helm or micromamba on the PATH" >&2; return 1; }
  micromamba create -q -y -p "$PWD/helm" -c conda-forge kubernetes-helm=4.2.0
  ln -sf ../helm/bin/helm bin/
}

install_prometheus & prometheus=$!
install_helm & helm=$!
wait "$prometheus"
wait "$helm"
