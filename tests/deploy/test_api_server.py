"""A real API server accepts everything under `restricted`, with warnings as errors."""

import itertools
import json

import pytest

from tests.deploy.cluster import running_cluster
from tests.deploy.programs import CHART, IMAGES, ROOT, attempt, render, run
from tests.inject.running import IMAGE, NAMED, NUMERIC, first, inject, objects
from tests.support.sidecar import eventually

pytestmark = pytest.mark.xdist_group("cluster")

PEER = {"namespaceSelector": {"matchLabels": {"team": "agents"}}}
VALUES = {
    "defaults": {},
    "replicas": {"replicaCount": 3},
    "persistent": {"replicaCount": 2, "store": {"type": "persistent", "storageClassName": "fast"}},
    "hub": {"hub": {"url": "http://mcp-sidecar-hub:9466"}, "server": {"listensOnLoopback": True}},
    "no store": {"store": {"type": "none"}},
    "claim": {"store": {"type": "existingClaim", "claimName": "audit"}, "existingSecret": "mine"},
    "everything": {
        "name": "forecast",
        "replicaCount": None,
        "server": {
            "acceptsOnlyLocalhost": True,
            "args": ["--port", "8000"],
            "env": [{"name": "A", "value": "1"}],
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
            "readinessProbe": {"httpGet": {"path": "/ready", "port": "mcp-upstream"}},
        },
        "sidecar": {"bindAddress": "::", "otlpEndpoint": "http://collector:4318", "env": [{"name": "B", "value": "2"}]},
        "store": {"type": "none"},
        "redis": {"existingSecret": "valkey"},
        "service": {"annotations": {"a": "b"}, "sessionAffinity": "ClientIP"},
        "podMonitor": {"labels": {"release": "monitoring"}},
        "networkPolicy": {"clients": [PEER], "scrapers": [PEER], "extraIngress": [{"ports": [{"port": 9090}]}]},
        "istio": {"excludeAdminPort": True},
        "podLabels": {"team": "weather"},
        "volumes": [{"name": "tmp", "emptyDir": {}}],
        "tolerations": [{"operator": "Exists"}],
    },
}
ADDRESSES = (f"10.0.0.{host}" for host in itertools.count(1))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.namespace("servers")
        yield running


def pod_of(workload, name):
    template = workload["spec"]["template"]
    claims = [claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", [])]
    volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    spec = template["spec"] | {"volumes": volumes + (template["spec"].get("volumes") or [])}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": name}, "spec": spec}


def assert_accepted(cluster, text):
    """Pod security is enforced on pods, and only warned of on workloads, so each workload's pod is sent too."""
    workloads = [each for each in objects(text) if each["kind"] in ("Deployment", "StatefulSet")]
    pods = "".join(f"\n---\n{json.dumps(pod_of(each, each['metadata']['name']))}" for each in workloads)
    accepted = cluster.apply("servers", text + pods, "--dry-run=server")
    assert len(accepted.splitlines()) == len(objects(text + pods)) > 0


def test_the_cluster_refuses_a_workload_that_is_not_restricted(cluster):
    lax = NAMED.replace("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true")
    result = cluster.apply("servers", lax, "--dry-run=server", runner=attempt)
    assert result.returncode == 1
    assert "restricted" in result.stderr


@pytest.mark.parametrize(
    ("path", "right", "wrong"),
    [
        ("deploy/kustomize/pod-monitor.yaml", "podTargetLabels", "podTargetLabel"),
        ("deploy/kustomize/pod-monitor.yaml", "interval: 15s", "interval: soon"),
        ("deploy/argo/analysis-template.yaml", "failureLimit", "failuresLimit"),
    ],
)
def test_the_cluster_knows_the_fields_of_the_custom_kinds(cluster, path, right, wrong):
    text = (ROOT / path).read_text().replace(right, wrong)
    result = cluster.apply("servers", text, "--dry-run=server", runner=attempt)
    assert result.returncode == 1
    assert wrong.split()[-1] in result.stderr


def test_the_cluster_knows_the_fields_of_a_rule(cluster):
    text = run("helm", "template", "mcp", "deploy/helm/mcp-sidecar-monitoring", "-n", "servers")
    rules = json.dumps(first(text, "PrometheusRule")).replace('"for":', '"during":')
    assert "during" in cluster.apply("servers", rules, "--dry-run=server", runner=attempt).stderr


@pytest.mark.parametrize("case", VALUES)
def test_the_chart(cluster, case):
    assert_accepted(cluster, render(VALUES[case]))


def test_the_kustomize_example(cluster):
    assert_accepted(cluster, run("kustomize", "build", "deploy/kustomize"))


def test_the_monitoring_chart_and_the_canary_analysis(cluster):
    assert_accepted(cluster, run("helm", "template", "mcp", "deploy/helm/mcp-sidecar-monitoring", "-n", "servers"))
    for path in (ROOT / "deploy/argo").glob("*.yaml"):
        assert_accepted(cluster, path.read_text())


@pytest.mark.parametrize("manifest", [NAMED, NUMERIC], ids=["named", "numeric"])
def test_injected_manifests(cluster, manifest):
    options = ("--repoint", "--istio", "--secret", "a", "--redis-secret", "b", "--store-claim", "c", "--bind", "::")
    options += ("--hub", "http://hub:9466", "--pod-monitor-label", "release=monitoring")
    assert_accepted(cluster, inject(manifest, *IMAGE, *options).text)


def test_an_upgrade_to_replicas_keeps_the_key_and_brings_valkey(cluster):
    namespace = cluster.namespace("release")
    install = ("upgrade", "--install", "weather", CHART, "-n", namespace, "--set", IMAGES)
    run("helm", *install, env=cluster.env)
    secret = cluster.get(namespace, "secret/weather-sidecar")["data"]
    assert len(set(secret.values())) == 3

    run("helm", *install, "--set", "replicaCount=2", env=cluster.env)
    assert cluster.get(namespace, "secret/weather-sidecar")["data"] == secret
    assert len(cluster.get(namespace, "deployment/weather-valkey", "podmonitor/weather")["items"]) == 2


def start_pod(cluster, namespace, workload, name):
    """Does the kubelet's part: the pod is reported ready."""
    pod = pod_of(workload, name)
    pod["spec"]["nodeName"] = "node"
    cluster.apply(namespace, json.dumps(pod))
    address = next(ADDRESSES)
    ready = [{"type": "Ready", "status": "True"}]
    status = {"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": ready}}
    cluster.kubectl("patch", "-n", namespace, "pod", name, "--subresource=status", "-p", json.dumps(status))


def assert_routes(cluster, namespace, **expected):
    """The port on which the Service reaches each pod, as the real controller works it out."""

    def routes():
        slices = cluster.get(namespace, "endpointslices")["items"]
        return {
            endpoint["targetRef"]["name"]: port["port"]
            for each in slices
            for endpoint in each["endpoints"] or []
            for port in each["ports"] or []
        }

    eventually(lambda: routes() == expected, describe=lambda: str(routes()))


@pytest.fixture
def rollout(cluster, request):
    namespace = cluster.namespace(request.node.name.replace("_", "-")[5:60].strip("-"))
    cluster.apply(namespace, json.dumps({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}))

    def roll(text, pod=None, **routes):
        cluster.apply(namespace, text)
        if pod:
            start_pod(cluster, namespace, cluster.get(namespace, "deployments")["items"][0], pod)
        assert_routes(cluster, namespace, **routes)

    roll.namespace = namespace
    return roll


def test_old_and_new_pods_are_both_reached_by_a_named_port(rollout):
    injected = inject(NAMED, *IMAGE).text
    rollout(NAMED, "old", old=3000)
    rollout(injected, "new", old=3000, new=19463)
    rollout(inject(injected, "--undo").text, "undone", old=3000, new=19463, undone=3000)


def test_old_and_new_pods_are_both_reached_by_a_numeric_port(cluster, rollout):
    injected = inject(NUMERIC, *IMAGE).text
    repointed = inject(injected, "--repoint").text
    rollout(NUMERIC, "old", old=8000)
    rollout(injected, "new", old=8000, new=8000)
    cluster.kubectl("delete", "-n", rollout.namespace, "pod/old", "--force")
    rollout(repointed, new=19464)
    rollout(inject(repointed, "--undo").text, "undone", new=8000, undone=8000)


def test_the_charts_service_reaches_the_sidecar(rollout):
    rollout(render().replace('namespace: "servers"', ""), "first", first=19463)


def test_live_objects_are_injected_and_undone_through_a_pipe(cluster):
    namespace = cluster.namespace("live")
    cluster.apply(namespace, NAMED)

    def live():
        return cluster.kubectl("get", "-n", namespace, "deployment,service", "-o", "yaml")

    def template(text):
        return first(text, "List")["items"][0]["spec"]["template"]

    before = template(live())
    cluster.apply(namespace, inject(live(), *IMAGE, "--pod-monitor").text)
    assert cluster.get(namespace, "podmonitor/weather-mcp-sidecar")["spec"]["selector"]["matchLabels"] == {
        "app": "weather"
    }
    assert template(live())["spec"]["initContainers"][0]["name"] == "mcp-sidecar"
    cluster.apply(namespace, inject(live(), "--undo").text)
    assert template(live()) == before
