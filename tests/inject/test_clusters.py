"""What other parts of a cluster need from an injected pod: the server, the autoscaler, Prometheus, meshes and Helm."""

import json

import click
import pytest

from mcp_sidecar.model.errors import UsageError
from tests.inject.running import (
    IMAGE,
    NAMED,
    NUMERIC,
    edited,
    first,
    inject,
    objects,
    pod,
    sidecar,
    variables,
    with_pod,
)

POD_ADDRESS = {"fieldRef": {"fieldPath": "status.podIP"}}
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"


def annotations(text):
    return first(text, "Deployment")["spec"]["template"]["metadata"].get("annotations", {})


def test_the_server_is_reached_at_the_pods_address_unless_it_listens_on_loopback():
    injected = inject(NAMED, *IMAGE).text
    assert variables(injected)["MCP_SIDECAR_UPSTREAM_IP"] == POD_ADDRESS

    local = inject(injected, "--loopback").text
    assert "MCP_SIDECAR_UPSTREAM_IP" not in variables(local)
    assert inject(local, *IMAGE).text == local
    assert variables(inject(local, "--no-loopback").text) == variables(injected)


def test_a_server_behind_a_proxy_in_its_pod_is_still_reached_over_loopback():
    gateway = {"name": "login", "image": "oauth2-proxy", "ports": [{"name": "web", "containerPort": 4180}]}
    text = with_pod(NUMERIC, lambda pod: pod["containers"].append(gateway))
    text = edited(text, "Service", lambda service: service["spec"].update(ports=[{"port": 80, "targetPort": "web"}]))
    behind = inject(text, *IMAGE, "--container", "tickets", "--port", "8000").text
    assert "MCP_SIDECAR_UPSTREAM_IP" not in variables(behind)
    assert variables(inject(text, *IMAGE).text)["MCP_SIDECAR_UPSTREAM_IP"] == POD_ADDRESS


def test_a_pod_and_service_as_version_0_1_left_them_are_kept_and_can_be_undone():
    def without_pod_address(spec):
        container = spec["initContainers"][0]
        container["env"] = [each for each in container["env"] if each["name"] != "MCP_SIDECAR_UPSTREAM_IP"]

    old = with_pod(inject(NUMERIC, *IMAGE, "--repoint").text, without_pod_address)
    old = old.replace("targetPort: 19464", "targetPort: mcp-proxy")
    again = inject(old, *IMAGE)
    assert again.text == old
    assert "give --no-loopback" in again.notes
    assert objects(inject(old, "--undo").text) == objects(NUMERIC)


def test_only_our_own_emptydir_is_marked_safe_to_evict():
    assert annotations(inject(NUMERIC, *IMAGE).text) == {SAFE_TO_EVICT: "mcp-sidecar-store"}

    marked = NAMED.replace(
        "      labels: *labels", f"      labels: *labels\n      annotations: {{{SAFE_TO_EVICT}: 'tmp'}}"
    )
    injected = inject(marked, *IMAGE).text
    assert annotations(injected) == {SAFE_TO_EVICT: "tmp,mcp-sidecar-store"}
    assert annotations(inject(injected, "--store-claim", "audit").text) == {SAFE_TO_EVICT: "tmp"}
    assert inject(injected, "--undo").text == marked


def test_without_a_store_there_is_no_volume():
    off = inject(NAMED, *IMAGE, "--set", "store=off").text
    assert "mcp-sidecar-store" not in off
    assert inject(off, "--undo").text == NAMED

    on = inject(off, "--set", "store=on").text
    assert pod(on)["volumes"] == [{"name": sidecar(on)["volumeMounts"][0]["name"], "emptyDir": {}}]
    assert objects(inject(on, "--set", "store=off").text) == objects(off)
    with pytest.raises(UsageError, match="--hub needs it"):
        inject(off, "--hub", "hub:9466")


def test_the_pod_monitor_selects_the_workloads_pods_and_has_the_labels_given():
    text = NAMED.replace("name: weather   #", "namespace: maps\n  name: weather   #")
    result = inject(text, *IMAGE, "--pod-monitor")
    monitor = first(result.text, "PodMonitor")
    assert monitor["metadata"] == {"name": "weather-mcp-sidecar", "namespace": "maps"}
    assert monitor["spec"]["selector"] == {"matchLabels": {"app": "weather"}}
    assert monitor["spec"]["podMetricsEndpoints"][0]["port"] == sidecar(result.text)["ports"][1]["name"]
    assert "kube-prometheus-stack ignores it" in result.notes

    labelled = inject(result.text, "--pod-monitor-label", "release=1", "--pod-monitor-label", "example.com/team=on")
    (monitor,) = (each for each in objects(labelled.text) if each["kind"] == "PodMonitor")
    assert monitor["metadata"]["labels"] == {"release": "1", "example.com/team": "on"}
    assert "ignores it" not in labelled.notes
    assert inject(labelled.text, "--undo").text == text


@pytest.mark.parametrize("label", ["release", "=a", "a b=c", "release=a,team=b"])
def test_a_label_that_kubernetes_would_refuse_is_refused(label):
    with pytest.raises(click.BadParameter, match="expected a Kubernetes label"):
        inject(NAMED, *IMAGE, "--pod-monitor-label", label)


def test_a_pod_monitor_is_not_appended_to_a_single_json_object():
    with pytest.raises(UsageError, match="make it a List"):
        inject(json.dumps(first(NAMED, "Deployment")), *IMAGE, "--pod-monitor")


def test_a_service_that_goes_by_name_gets_a_note_and_its_advice_works():
    assert "Istio before 1.28.5" in (notes := inject(NAMED, *IMAGE).notes)
    assert "set `targetPort: 3000` first" in notes

    by_number = NAMED.replace("targetPort: http", "targetPort: 3000")
    result = inject(inject(by_number, *IMAGE).text, "--repoint")
    assert first(result.text, "Service")["spec"]["ports"] == [{"port": 80, "targetPort": 19463}]
    assert "Istio" not in result.notes
    assert inject(result.text, "--undo").text == by_number


def test_a_service_goes_by_name_when_its_workloads_got_different_ports():
    canary = NUMERIC.split("---\n")[1].replace("\n  name: tickets", "\n  name: canary").replace("19463", "9")
    result = inject(f"{NUMERIC}---\n{canary}", *IMAGE, "--workload", "tickets", "--workload", "canary", "--repoint")
    assert first(result.text, "Service")["spec"]["ports"][0]["targetPort"] == "mcp-proxy"


def test_undo_warns_of_a_service_that_was_pointed_at_the_sidecar_by_hand():
    by_hand = inject(NAMED, *IMAGE).text.replace("targetPort: http", "targetPort: 19463")
    assert "set `targetPort: 3000`" in inject(by_hand, "--undo").warnings


@pytest.mark.parametrize("hook", ["helm.sh/hook: test", "argocd.argoproj.io/hook: PostSync"])
def test_a_hook_pod_with_the_workloads_labels_is_no_workload(hook):
    test_pod = f"""---
apiVersion: v1
kind: Pod
metadata: {{name: tickets-test-connection, labels: {{app: tickets}}, annotations: {{{hook}}}}}
spec: {{containers: [{{name: wget, image: busybox}}], restartPolicy: Never}}
"""
    result = inject(NUMERIC + test_pod, *IMAGE, "--repoint")
    assert (result.status, result.text) == (0, inject(NUMERIC, *IMAGE, "--repoint").text + test_pod)


ROLLOUT = (
    "---\napiVersion: argoproj.io/v1alpha1\nkind: Rollout\nspec: {workloadRef: {kind: Deployment, name: weather}}\n"
)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (NAMED, "pod-template-hash"),
        (NAMED.replace("Deployment", "StatefulSet"), "controller-revision-hash"),
        (
            NAMED.replace("apps/v1\nkind: Deployment", "argoproj.io/v1alpha1\nkind: Rollout"),
            "rollouts-pod-template-hash",
        ),
        (NAMED + ROLLOUT, "rollouts-pod-template-hash"),
    ],
    ids=["Deployment", "StatefulSet", "Rollout", "workloadRef"],
)
def test_the_release_is_the_label_that_changes_with_every_rollout(text, label):
    container = objects(inject(text, *IMAGE).text)[0]["spec"]["template"]["spec"]["initContainers"][0]
    source = {"fieldRef": {"fieldPath": f"metadata.labels['{label}']"}}
    assert {"name": "MCP_SIDECAR_RELEASE", "valueFrom": source} in container["env"]


def test_a_pod_that_was_injected_without_a_release_gets_one():
    old = inject(NAMED, *IMAGE).text.replace("MCP_SIDECAR_RELEASE", "OTHER")
    assert "fieldRef" in variables(inject(old, *IMAGE).text)["MCP_SIDECAR_RELEASE"]


def test_the_release_can_be_named():
    named = inject(inject(NAMED, *IMAGE).text, "--set", "release=v7").text
    assert variables(inject(named, *IMAGE).text)["MCP_SIDECAR_RELEASE"] == "v7"


def test_one_option_ships_to_a_hub_and_leaves_time_for_the_last_events():
    shipping = inject(NAMED, *IMAGE, "--hub", "hub.audit:9466").text
    assert variables(shipping)["MCP_SIDECAR_HUB"] == "http://hub.audit:9466"
    assert variables(shipping)["MCP_SIDECAR_HUB_TOKEN"]["secretKeyRef"] == {
        "name": "mcp-sidecar-hub-token",
        "key": "token",
    }
    assert pod(shipping)["terminationGracePeriodSeconds"] == 70

    moved = inject(inject(shipping, "--hub-secret", "mine").text, "--hub", "other:9466").text
    assert variables(moved)["MCP_SIDECAR_HUB_TOKEN"]["secretKeyRef"]["name"] == "mine"
    assert pod(moved)["terminationGracePeriodSeconds"] == 70
    assert pod(inject(moved, "--drain-timeout", "5s").text)["terminationGracePeriodSeconds"] == 50


def test_the_grace_period_follows_the_time_that_the_hub_is_given():
    patient = inject(NAMED, *IMAGE, "--hub", "hub:9466", "--set", "hub-flush-timeout=1m").text
    assert pod(patient)["terminationGracePeriodSeconds"] == 120
    assert pod(inject(patient, "--drain-timeout", "5s").text)["terminationGracePeriodSeconds"] == 100
    assert pod(inject(patient, "--set", "hub-flush-timeout=2s").text)["terminationGracePeriodSeconds"] == 62


def test_a_setting_of_the_hub_is_not_written_into_a_sidecar():
    with pytest.raises(UsageError, match="a setting of the hub"):
        inject(NAMED, *IMAGE, "--set", "database-url=postgresql://hub:hunter2@db/history")
