"""The hub's chart: a real API server accepts it, and its container starts as it is written."""

import base64
import json

import pytest
import yaml

from tests.deploy.programs import ROOT, Process, attempt, free_ports, render, run, status_of
from tests.deploy.test_api_server import assert_accepted, cluster  # noqa: F401
from tests.hub_quick.running import Sealer
from tests.inject.running import first, objects, sidecar
from tests.support.sidecar import COMMAND, run_cli

pytestmark = pytest.mark.xdist_group("cluster")

CHART = ROOT / "deploy/helm/mcp-sidecar-hub"
IMAGE = "image=registry.example.com/mcp-sidecar:1"
WITH_DATABASE = {"replicaCount": 2, "database": {"existingSecret": "postgres"}}
EVERYTHING = WITH_DATABASE | {
    "tlsSecret": "certificate",
    "bindAddress": "::",
    "allowedHosts": ["hub.example.com"],
    "env": [{"name": "MCP_SIDECAR_SILENT_AFTER", "value": "5m"}],
    "podMonitor": {"labels": {"release": "monitoring"}},
    "service": {"annotations": {"a": "b"}},
    "tolerations": [{"operator": "Exists"}],
}


def render_hub(values=None, runner=run):
    operator = ("--api-versions", "monitoring.coreos.com/v1/PodMonitor")
    arguments = ("hub", CHART, *operator, "-n", "servers", "--set", IMAGE, "-f", "-")
    return runner("helm", "template", *arguments, input=yaml.safe_dump(values or {}))


def test_a_cluster_accepts_it(cluster):  # noqa: F811
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, "--set", IMAGE)
    for values in ({}, EVERYTHING):
        assert_accepted(cluster, render_hub(values))


def test_replicas_need_a_database_and_then_no_volume():
    assert "set database.existingSecret" in render_hub({"replicaCount": 2}, runner=attempt).stderr
    text = render_hub(WITH_DATABASE)
    assert "PersistentVolumeClaim" not in {each["kind"] for each in objects(text)}
    assert {"secretKeyRef": {"name": "postgres", "key": "url"}} in [each.get("valueFrom") for each in variables(text)]


def test_a_volume_that_retention_would_overfill_is_refused():
    small = {"volume": {"size": "5Gi"}}
    assert "set retentionSize" in render_hub(small, runner=attempt).stderr
    for fitting in (small | {"retentionSize": "3800MiB"}, small | WITH_DATABASE, {"volume": {"size": "1Ti"}}):
        render_hub(fitting)


def test_its_container_starts_and_takes_the_token_that_the_sidecars_chart_names(tmp_path):
    text = render_hub({"serverLimit": "50GiB"})
    secrets = {each["metadata"]["name"]: each["data"] for each in objects(text) if each["kind"] == "Secret"}
    (tmp_path / "signing-key").write_bytes(base64.b64decode(secrets["hub-keys"]["signing-key"]))
    listen, console, admin = free_ports(3)
    moved = {"0.0.0.0:9466": listen, "0.0.0.0:9467": console, "0.0.0.0:9468": admin}
    moved |= {"/var/lib/mcp-sidecar/data": tmp_path, "/etc/mcp-sidecar/keys/signing-key": tmp_path / "signing-key"}

    def value_of(variable):
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            return base64.b64decode(secrets[reference["name"]][reference["key"]]).decode()
        return str(moved.get(variable["value"], variable["value"]))

    env = {each["name"]: value_of(each) for each in variables(text)}
    assert env["MCP_SIDECAR_SERVER_LIMIT"] == "50GiB"
    shipping = sidecar(render({"hub": {"url": "http://hub:9466"}}))["env"]
    (token,) = (value_of(each) for each in shipping if each["name"] == "MCP_SIDECAR_HUB_TOKEN")
    with Process([*COMMAND, "hub"], env) as hub:
        hub.wait_until(lambda: status_of(f"http://127.0.0.1:{admin}/readyz") == 200)
        reader = {"Host": "hub.servers.svc:9467", "Authorization": f"Bearer {env['MCP_SIDECAR_CONSOLE_TOKEN']}"}
        assert status_of(f"http://127.0.0.1:{console}/api/hub/keys", reader) == 200
        (tmp_path / "pod.log").write_bytes(b"\n".join(Sealer().calls().lines))
        imported = run_cli("hub", "import", tmp_path / "pod.log", "--hub", listen, "--hub-token", token, "--json")
        assert json.loads(imported.stdout)["stored"] == 2


def variables(text):
    return first(text, "Deployment")["spec"]["template"]["spec"]["containers"][0]["env"]
