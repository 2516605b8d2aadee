import dataclasses
import json

import pytest

from mcp_sidecar import __version__
from mcp_sidecar.settings import Settings
from tests.deploy.programs import CHART, IMAGES, attempt, render, run
from tests.inject.running import IMAGE, NAMED, first, inject, objects, pod, sidecar, variables

pytestmark = pytest.mark.xdist_group("cluster")


def test_helm_finds_no_fault():
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", "--kube-version", "1.34.0", CHART, "--set", IMAGES)
    assert objects((CHART / "Chart.yaml").read_text())[0]["version"] == __version__


def test_the_schema_lists_every_setting_that_the_chart_does_not_set_itself():
    schema = json.loads((CHART / "values.schema.json").read_text())
    listed = schema["properties"]["sidecar"]["properties"]["settings"]["propertyNames"]["enum"]
    charts_own = {"name", "upstream", "listen", "admin", "console", "console-token", "key", "key-file", "data-dir"}
    charts_own |= {"store", "redis-url", "drain-timeout", "upstream-ip", "hub", "hub-token", "hub-flush-timeout"}
    hub_only = {"database-url", "signing-key", "checkpoint-interval", "silent-after", "server-limit"}
    declared = {field.name.replace("_", "-") for field in dataclasses.fields(Settings)}
    assert set(listed) == declared - charts_own - hub_only


def test_the_chart_the_example_and_inject_hold_the_same_container():
    def essence(text):
        container = {key: value for key, value in sidecar(text).items() if key not in ("image", "imagePullPolicy")}
        container["env"] = sorted(name for name in variables(text) if name.startswith("MCP_SIDECAR_"))
        container["ports"] = [port["containerPort"] for port in container["ports"]]
        return json.dumps(container, sort_keys=True).replace("sidecar-admin", "mcp-admin")

    injected = essence(inject(NAMED, *IMAGE, "--secret", "any").text)
    assert essence(render()) == injected
    assert essence(run("kustomize", "build", "deploy/kustomize")) == injected


@pytest.mark.parametrize(
    ("values", "url", "runs_valkey"),
    [
        ({}, None, False),
        ({"replicaCount": 2}, "redis://:$(REDIS_PASSWORD)@weather-valkey:6379", True),
        ({"redis": {"enabled": True}}, "redis://:$(REDIS_PASSWORD)@weather-valkey:6379", True),
        ({"replicaCount": 2, "redis": {"enabled": False}}, None, False),
        ({"replicaCount": 2, "redis": {"url": "redis://mine"}}, "redis://mine", False),
    ],
)
def test_replicas_share_state_unless_told_not_to(values, url, runs_valkey):
    deployments = {each["metadata"]["name"]: each for each in objects(render(values)) if each["kind"] == "Deployment"}
    assert variables(json.dumps(deployments["weather"])).get("MCP_SIDECAR_REDIS_URL") == url
    assert ("weather-valkey" in deployments) == runs_valkey


def test_settings_become_the_variables_that_the_sidecar_reads():
    settings = {"max-tracked": 1000000, "redact-key": ["iban", "pin"], "redact-pattern": ["a{1,2}", "b"]}
    settings["verdict-rule"] = ["conflict=taken, sorry", "not_found=no such"]
    assert variables(render({"sidecar": {"settings": settings}})).items() >= {
        ("MCP_SIDECAR_MAX_TRACKED", "1000000"),
        ("MCP_SIDECAR_VERDICT_RULE", "conflict=taken, sorry\nnot_found=no such"),
        ("MCP_SIDECAR_REDACT_KEY", "iban,pin"),
        ("MCP_SIDECAR_REDACT_PATTERN", "a{1,2}\nb"),
    }


@pytest.mark.parametrize(
    ("store", "evictable", "mounted"),
    [("emptyDir", "tmp,mcp-sidecar-store", True), ("existingClaim", "tmp", True), ("none", "tmp", False)],
)
def test_the_store_does_not_keep_the_autoscaler_from_removing_a_node(store, evictable, mounted):
    annotation = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
    text = render({"store": {"type": store, "claimName": "audit"}, "podAnnotations": {annotation: "tmp"}})
    assert first(text, "Deployment")["spec"]["template"]["metadata"]["annotations"] == {annotation: evictable}
    assert ("volumes" in pod(text)) == ("volumeMounts" in sidecar(text)) == mounted


def test_the_service_targets_the_sidecar_by_number():
    assert first(render({"sidecar": {"ports": {"mcp": 2000}}}), "Service")["spec"]["ports"][0]["targetPort"] == 2000


@pytest.mark.parametrize(
    ("image", "release"),
    [
        ("registry.example.com:5000/weather:1.4", "1.4-$(POD_REVISION)"),
        ("registry.example.com:5000/weather", "$(POD_REVISION)"),
        (f"weather:1.4@sha256:{'0' * 64}", "1.4-$(POD_REVISION)"),
    ],
)
def test_the_release_is_the_images_tag_and_the_pods_revision(image, release):
    text = run("helm", "template", CHART, "--kube-version", "1.34.0", "--set", f"{IMAGES},server.image={image}")
    assert variables(text)["MCP_SIDECAR_RELEASE"] == release


def test_the_release_can_be_named():
    env = sidecar(render({"sidecar": {"settings": {"release": "v7"}}}))["env"]
    assert [each["value"] for each in env if each["name"] == "MCP_SIDECAR_RELEASE"] == ["v7"]


def test_resource_attributes_of_your_own_replace_the_charts():
    own = {"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "team=maps"}
    assert [each for each in sidecar(render({"sidecar": {"env": [own]}}))["env"] if each["name"] == own["name"]] == [
        own
    ]


def test_one_value_ships_to_a_hub_as_one_option_of_inject_does():
    def shipping(text):
        hub = {name: value for name, value in variables(text).items() if "HUB" in name}
        return hub, pod(text)["terminationGracePeriodSeconds"]

    url = "http://mcp-sidecar-hub:9466"
    assert shipping(render({"hub": {"url": url}})) == shipping(inject(NAMED, *IMAGE, "--hub", url).text)


def test_the_monitors_scrape_the_admin_port_and_carry_the_canary_label():
    for text in (render(), run("kustomize", "build", "deploy/kustomize")):
        monitor = first(text, "PodMonitor")["spec"]
        assert {"name": monitor["podMetricsEndpoints"][0]["port"], "containerPort": 19464} in sidecar(text)["ports"]
        assert monitor["podTargetLabels"] == ["rollouts-pod-template-hash"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "replicas"),
        ({"sidecar": {"settings": {"captur": "all"}}}, "captur"),
        ({"sidecar": {"settings": {"key": "in the clear"}}}, "key"),
        ({"redis": {"url": "redis://:password@valkey"}}, "/redis/url"),
        ({"hub": {"url": "http://hub:9466"}, "store": {"type": "none"}}, "store.type cannot be none"),
        ({"server": {"port": 19463}}, "must all differ"),
        ({"store": {"type": "existingClaim"}}, "store.claimName"),
        ({"store": {"type": "existingClaim", "claimName": "a"}, "replicaCount": 2}, "cannot share one store"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, message):
    result = render(values, runner=attempt)
    assert result.returncode == 1
    assert message in result.stderr


def test_there_is_no_default_image_for_the_sidecar():
    result = attempt("helm", "template", CHART, "--kube-version", "1.34.0", "--set", "server.image=mine")
    assert "Set sidecar.image" in result.stderr


def test_the_pods_user_can_be_left_to_the_cluster():
    workloads = [
        each
        for each in objects(render({"podSecurityContext": None, "replicaCount": 2}))
        if each["kind"] == "Deployment"
    ]
    assert [each["spec"]["template"]["spec"]["securityContext"] for each in workloads] == [{}, {}]


def test_a_chart_as_helm_creates_it_is_injected_despite_its_test_pod(tmp_path):
    run("helm", "create", tmp_path / "weather")
    rendered = run("helm", "template", "mine", tmp_path / "weather", "--kube-version", "1.34.0")
    result = inject(rendered, *IMAGE, "--repoint")
    assert result.status == 0
    assert sidecar(result.text)["name"] == "mcp-sidecar"
    assert first(result.text, "Pod") == first(rendered, "Pod")
