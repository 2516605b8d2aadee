"""The demo behind a sidecar, with a real hub, Prometheus and Alertmanager, all on loopback."""

import contextlib
import json
import re
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request

import yaml

from tests.monitoring.programs import ROOT, program
from tests.support.sidecar import COMMAND, Sidecar, clean_environment, eventually

PATIENCE = 90


def get(url, **query):
    try:
        with urllib.request.urlopen(f"{url}?{urllib.parse.urlencode(query)}", timeout=PATIENCE) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{query}: {error.read().decode()}") from None


class Stack(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.alertmanager = None

    def start(self):
        demo = (sys.executable, "-m", "mcp_sidecar.demo.server", "--listen", "127.0.0.1:0", "--change-after", "4s")
        server_log = self._spawn("server", *demo)
        ports = ("--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--console", "off")
        hub_log = self._spawn("hub", *COMMAND, "hub", *ports, "--data-dir", self._folder / "hub")
        # The only change to the shipped rules: nobody waits five minutes for a test.
        generate = (sys.executable, "-m", "grafana.generate", "--output", self._folder, "--set", "sustain=2s")
        subprocess.run(generate, cwd=ROOT, check=True)
        self.alertmanager = self._start_alertmanager()
        upstream = self._logged(server_log, r"Serving (http\S+)")
        self.hub = json.loads(self._logged(hub_log, r'(\{.*"listen".*)'))
        self.start_sidecar(upstream, "--tenant-labels", "5", "--hub", self.hub["listen"])
        self.start_prometheus()
        self.wait(lambda: len(self.query("mcp_sidecar_build_info")) == 2)
        self.send_traffic("usual", "--bad-share", "0.05")

    def start_sidecar(self, upstream, *options):
        arguments = ("--upstream", upstream, "--name", "demo", "--drain-timeout", "1s", *options)
        self.sidecar = self.enter_context(Sidecar(*arguments, data_dir=self._folder / "data"))
        return self.sidecar

    def send_traffic(self, name, *options):
        self._spawn(name, sys.executable, "-m", "mcp_sidecar.demo.traffic", "--url", self.sidecar.url, *options)

    def query(self, expression, **options):
        return get(f"{self.prometheus}/api/v1/query", query=expression, **options)["data"]["result"]

    def alerts(self, name, **labels):
        wanted = labels | {"alertname": name}
        return [each for each in get(f"{self.alertmanager}/api/v2/alerts") if wanted.items() <= each["labels"].items()]

    def wait(self, probe, describe=lambda: ""):
        """As `eventually`, at a pace that leaves the processor to the programs."""
        return eventually(lambda: probe() or time.sleep(0.5), PATIENCE, describe)

    def _spawn(self, name, *command):
        log = self._folder / f"{name}.log"
        with log.open("w") as output:
            process = subprocess.Popen(command, env=clean_environment(), stdout=output, stderr=output)
        self.callback(process.wait)
        self.callback(process.kill)
        return log

    def _logged(self, log, pattern):
        return eventually(lambda: re.search(pattern, log.read_text()), PATIENCE, log.read_text)[1]

    def _serve(self, name, config, *flags):
        path = self._folder / f"{name}.yml"
        path.write_text(yaml.safe_dump(config))
        log = self._spawn(name, program(name), f"--config.file={path}", "--web.listen-address=127.0.0.1:0", *flags)
        return "http://" + self._logged(log, r'"Listening on".* address=(\S+)')

    def _start_alertmanager(self):
        config = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
        return self._serve(
            "alertmanager", config, f"--storage.path={self._folder}/silences", "--cluster.listen-address="
        )

    def start_prometheus(self):
        """One sidecar is scraped twice: as compose does, and with a namespace as Kubernetes does."""
        targets = {"targets": [self.sidecar.admin_url.removeprefix("http://")]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [
                {"job_name": "mcp-sidecar", "static_configs": [targets]},
                {"job_name": "shop/pods", "static_configs": [targets | {"labels": {"namespace": "shop"}}]},
            ],
        }
        if self.alertmanager:
            alertmanager = {"targets": [self.alertmanager.removeprefix("http://")]}
            config["rule_files"] = [f"{self._folder}/deploy/rules/mcp-sidecar.rules.yml"]
            config["alerting"] = {"alertmanagers": [{"static_configs": [alertmanager]}]}
            hub = {"targets": [self.hub["admin"].removeprefix("http://")]}
            config["scrape_configs"].append({"job_name": "hub", "static_configs": [hub]})
        flags = (f"--storage.tsdb.path={self._folder}/tsdb", "--enable-feature=exemplar-storage")
        self.prometheus = self._serve("prometheus", config, *flags, "--rules.alert.resend-delay=1s")
        self._logged(self._folder / "prometheus.log", "(Server is ready)")
