"""There is no container engine here: Compose resolves the file, and our own services run as local processes."""

import json
import os
import re
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from tests.deploy.programs import ROOT, Process, attempt, free_ports, run, status_of

pytestmark = pytest.mark.xdist_group("processes")

OWN_SERVER = {"MCP_SIDECAR_UPSTREAM": "http://host.docker.internal:8000"}
BIN = Path(sys.executable).parent


def services(env=None):
    return json.loads(run("docker-compose", "--env-file", os.devnull, "config", "--format=json", env=env))["services"]


def configuration(name):
    return yaml.safe_load((ROOT / "deploy/compose" / name).read_text())


def mounted(service, path):
    """The file in the checkout that a container finds at this path."""
    volume = next(each for each in service["volumes"] if Path(path).is_relative_to(each["target"]))
    return Path(volume["source"], Path(path).relative_to(volume["target"]))


def test_images_are_pinned_ports_are_on_loopback_and_mounted_files_exist():
    resolved = services()
    for service in resolved.values():
        assert "image" not in service if "build" in service else re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(Path(each["source"]).exists() for each in service.get("volumes", []) if each["type"] == "bind")
    assert {name for name, service in resolved.items() if "healthcheck" not in service} == {
        "collector",
        "traffic",
        "tokens",
    }


def test_grafana_opens_on_the_overview_and_every_link_leads_to_a_data_source():
    grafana = services()["grafana"]
    home = mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert json.loads(home.read_text())["uid"] == "mcp-overview"
    assert mounted(grafana, configuration("grafana-dashboards.yaml")["providers"][0]["options"]["path"]) == home.parent

    sources = configuration("grafana-datasources.yaml")["datasources"]
    links = {each["uid"]: re.findall(r'"datasourceUid": "(\w+)"', json.dumps(each)) for each in sources}
    assert links == {"prometheus": ["tempo"], "tempo": ["loki"], "loki": ["tempo"]}


def test_every_address_in_the_configuration_is_a_service():
    text = "".join(path.read_text() for path in (ROOT / "deploy/compose").glob("*.y*ml"))
    hosts = set(re.findall(r'(?:http://|")([a-z]+):\d{4}', text))
    assert hosts == {"sidecar", "hub", "prometheus", "alertmanager", "tempo", "loki"} <= set(services())
    (rules,) = configuration("prometheus.yml")["rule_files"]
    assert mounted(services()["prometheus"], f"/etc/prometheus/{rules}").is_file()


def test_the_demos_traffic_cannot_reach_your_own_server():
    def reaches_sidecar(resolved):
        host = urlsplit(resolved["traffic"]["command"][-1]).hostname
        return host in [*resolved, *resolved["sidecar"]["networks"]["default"]["aliases"]]

    own = services(OWN_SERVER)
    assert own["sidecar"]["environment"]["MCP_SIDECAR_UPSTREAM"] == "http://host.docker.internal:8000"
    assert own["traffic"]["entrypoint"][2].startswith("exec sleep infinity;")
    assert reaches_sidecar(services())
    assert not reaches_sidecar(own)


def test_the_console_is_published_only_with_a_token():
    assert services()["sidecar"]["environment"]["MCP_SIDECAR_CONSOLE"] == ""
    with_token = services({"MCP_SIDECAR_CONSOLE_TOKEN": "t" * 32})["sidecar"]["environment"]
    assert (with_token["MCP_SIDECAR_CONSOLE"], with_token["MCP_SIDECAR_CONSOLE_TOKEN"]) == ("0.0.0.0:9465", "t" * 32)


def test_our_own_services_work_together(tmp_path):
    ports = dict(zip(("8000", "8080", "9464", "9465", "9466", "9467", "9468", "4318"), free_ports(8), strict=True))
    text = json.dumps(services()).replace("$$", "$").replace("/run/tokens", str(tmp_path))
    text = re.sub(r"(0\.0\.0\.0|demo|demo-sidecar|collector|hub):(?=\d{4})", "127.0.0.1:", text)
    local = json.loads(re.sub(rf"\b({'|'.join(ports)})\b", lambda match: str(ports[match[0]]), text))
    local["sidecar"]["environment"]["MCP_SIDECAR_CONSOLE"] = "off"  # its default port is not this test's to take
    image = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

    def start(name):
        service = local[name]
        command = [*(service["entrypoint"] or ["mcp-sidecar"]), *service["command"]]
        return Process(command, image | {"MCP_SIDECAR_DATA_DIR": str(tmp_path / name)} | service.get("environment", {}))

    def healthy(name):
        return attempt(*local[name]["healthcheck"]["test"][1:], env=image).returncode == 0

    def make_tokens():
        program, script = local["tokens"]["entrypoint"]
        run(program, mounted(local["tokens"], script), tmp_path, env=image)
        return tomllib.loads((tmp_path / "hub.toml").read_text())

    tokens = make_tokens()
    assert make_tokens() == tokens
    assert not any(map(healthy, ("demo", "hub", "sidecar")))
    with start("demo") as demo, start("hub") as hub, start("sidecar") as sidecar:
        demo.wait_until(lambda: healthy("demo"))
        hub.wait_until(lambda: healthy("hub"))
        sidecar.wait_until(lambda: healthy("sidecar"))
        with start("traffic"):
            for event in ("tool.finished", "tool.input_required", "task.created"):
                sidecar.wait_until(lambda event=event: f'"{event}"' in sidecar.output())
        for admin in ("9464", "9468"):
            assert status_of(f"http://127.0.0.1:{ports[admin]}/metrics") == 200

        (link,) = configuration("grafana-datasources.yaml")["datasources"][2]["jsonData"]["derivedFields"]
        line = next(line for line in sidecar.output().splitlines() if '"tool.finished"' in line)
        assert re.search(link["matcherRegex"], line)[1] == json.loads(line)["trace_id"]

        trace = ("trace", json.loads(line)["trace_id"], "--from", f"http://127.0.0.1:{ports['9467']}")
        reader = {"MCP_SIDECAR_CONSOLE_TOKEN": tokens["console_token"]}
        hub.wait_until(lambda: json.loads(line)["tool"] in attempt(BIN / "mcp-sidecar", *trace, env=reader).stdout)
        assert "token" in attempt(BIN / "mcp-sidecar", *trace).stderr


def test_the_dashboards_link_to_the_hubs_console():
    (published,) = services()["hub"]["ports"]
    assert f"http://localhost:{published['published']}" in (ROOT / "grafana/dashboards/overview.json").read_text()
