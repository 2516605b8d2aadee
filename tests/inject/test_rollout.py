"""What the pods and Services become, and what the user is told."""

import pytest
import yaml

from mcp_sidecar.model.errors import UsageError
from tests.inject.running import IMAGE, NAMED, NUMERIC, edited, first, inject, pod, sidecar, variables, with_pod

DATABASE = """---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  template:
    metadata: {labels: {app: postgres}}
    spec:
      containers: [{name: postgres, ports: [{containerPort: 5432}]}]
"""


def target_port(text):
    return first(text, "Service")["spec"]["ports"][0].get("targetPort")


def test_a_named_port_moves_to_the_sidecar_and_the_servers_probe_stays_on_the_server():
    injected = inject(NAMED, *IMAGE).text
    server = pod(injected)["containers"][0]
    assert target_port(injected) == "http"
    assert sidecar(injected)["ports"][0] == {"name": "http", "containerPort": 19463}
    assert server["ports"][0] == {"name": server["readinessProbe"]["httpGet"]["port"], "containerPort": 3000}
    assert server["ports"][0]["name"] != "http"
    assert variables(injected)["MCP_SIDECAR_UPSTREAM"] == "127.0.0.1:3000"
    assert variables(injected)["MCP_SIDECAR_NAME"] == "weather"


def test_a_numeric_port_takes_two_steps_and_the_second_restarts_no_pod():
    one = inject(NUMERIC, *IMAGE)
    assert target_port(one.text) == 8000
    assert "--repoint" in one.notes
    assert inject(one.text, *IMAGE).text == one.text

    two = inject(one.text, "--repoint")
    assert target_port(two.text) == sidecar(two.text)["ports"][0]["containerPort"] == 19464
    assert inject(two.text, "--repoint").text == two.text
    assert first(two.text, "Deployment") == first(one.text, "Deployment")


def test_a_service_without_a_target_port_is_repointed_and_restored():
    implicit = NUMERIC.replace("port: 80\n    targetPort: 8000 # the server", "port: 8000")
    injected = inject(implicit, *IMAGE, "--repoint").text
    assert target_port(injected) == 19464
    assert inject(injected, "--undo").text == implicit


def test_a_service_in_another_namespace_is_left_alone():
    apart = NUMERIC.replace("metadata:\n  name: tickets", "metadata:\n  namespace: a\n  name: tickets")
    apart = apart.replace("support\n", "support\n  namespace: b\n")
    result = inject(apart, *IMAGE, "--repoint", "--port", "8000")
    assert (target_port(result.text), result.status) == (8000, 1)


def test_a_headless_service_is_not_repointed():
    headless = edited(NUMERIC, "Service", lambda service: service["spec"].update(clusterIP="None"))
    result = inject(headless, *IMAGE, "--repoint")
    assert target_port(result.text) == 8000
    assert "headless" in result.notes


def test_a_service_is_not_taken_from_pods_that_have_no_sidecar():
    shared = NUMERIC + DATABASE.replace("app: postgres", "app: tickets")
    with pytest.raises(UsageError, match="also selects StatefulSet postgres"):
        inject(shared, *IMAGE, "--workload", "tickets", "--repoint")


def test_undoing_a_workload_without_its_service_is_a_warning():
    deployment = inject(NUMERIC, *IMAGE, "--repoint").text.split("---\n")[1]
    assert "give its file too" in inject(deployment, "--undo").warnings


def test_a_port_that_only_an_argument_names_is_avoided():
    assert [port["containerPort"] for port in sidecar(inject(NUMERIC, *IMAGE).text)["ports"]] == [19464, 19465]


def test_among_several_workloads_none_is_guessed():
    with pytest.raises(UsageError, match=r"which of weather, postgres .* --workload"):
        inject(NAMED + DATABASE, *IMAGE)
    injected = inject(NAMED + DATABASE, *IMAGE, "--workload", "deployment/weather").text
    assert injected.endswith(DATABASE)
    assert inject(injected, *IMAGE).text == injected


def test_a_bare_pod_is_injected():
    bare = yaml.safe_dump({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": pod(NAMED)})
    injected = inject(bare, *IMAGE, "--istio").text
    assert first(injected, "Pod")["spec"]["initContainers"][0]["restartPolicy"] == "Always"
    assert inject(injected, "--undo").text == bare


def test_the_grace_period_fits_the_drain_and_the_servers_own_time():
    injected = pod(inject(inject(NUMERIC, *IMAGE).text, "--drain-timeout", "2m").text)
    assert injected["containers"][0]["lifecycle"] == {"preStop": {"sleep": {"seconds": 120}}}
    assert {"name": "MCP_SIDECAR_DRAIN_TIMEOUT", "value": "120s"} in injected["initContainers"][0]["env"]
    assert injected["terminationGracePeriodSeconds"] == 120 + 10 + 5


def test_the_servers_own_hook_and_init_containers_stay():
    hook = {"preStop": {"exec": {"command": ["goodbye"]}}}
    own = with_pod(NAMED, lambda spec: spec["containers"][0].update(lifecycle=hook))
    own = with_pod(own, lambda spec: spec.update(initContainers=[{"name": "migrate"}]))
    result = inject(own, *IMAGE)
    assert pod(result.text)["containers"][0]["lifecycle"] == hook
    assert [each["name"] for each in pod(result.text)["initContainers"]] == ["migrate", "mcp-sidecar"]
    assert "own preStop" in result.notes
    assert inject(result.text, "--undo").text == own


def test_a_root_pod_gets_a_sidecar_that_can_start():
    root = with_pod(NAMED, lambda spec: spec.update(securityContext={"runAsUser": 0}))
    assert sidecar(inject(root, *IMAGE).text)["securityContext"]["runAsUser"] == 65532


def test_a_later_run_changes_only_what_it_is_given():
    earlier = inject(NAMED, *IMAGE, "--set", "redact-key=iban", "--set", "redact-key=pin").text.replace("512Mi", "1Gi")
    assert variables(earlier)["MCP_SIDECAR_REDACT_KEY"] == "iban,pin"
    later = inject(earlier, "--image", "registry.example.com/mcp-sidecar:2").text
    assert later == earlier.replace("mcp-sidecar:1", "mcp-sidecar:2")


def test_the_console_is_on_only_with_a_token():
    assert variables(inject(NAMED, *IMAGE).text)["MCP_SIDECAR_CONSOLE"] == "off"
    given = variables(inject(NAMED, *IMAGE, "--secret", "mine").text)
    assert given["MCP_SIDECAR_CONSOLE"] == "127.0.0.1:19465"
    assert given["MCP_SIDECAR_CONSOLE_TOKEN"] == {"secretKeyRef": {"name": "mine", "key": "console-token"}}


def test_istio_keeps_the_ports_that_were_excluded():
    name = "traffic.sidecar.istio.io/excludeInboundPorts"
    meshed = NAMED.replace("      labels: *labels", f'      labels: *labels\n      annotations: {{{name}: "9090"}}')
    injected = inject(meshed, *IMAGE, "--istio").text
    assert first(injected, "Deployment")["spec"]["template"]["metadata"]["annotations"][name] == "9090,19464"
    assert inject(injected, "--undo").text == meshed


AUTOSCALER = """---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
spec: {scaleTargetRef: {kind: Deployment, name: tickets}, maxReplicas: 4}
"""


@pytest.mark.parametrize(
    "many", [NUMERIC.replace("replicas: 1", "replicas: 3"), NUMERIC + AUTOSCALER], ids=["3", "HPA"]
)
def test_replicas_need_redis_or_an_explicit_no(many):
    with pytest.raises(UsageError, match=r"--redis-url .* --no-redis"):
        inject(many, *IMAGE)
    shared = inject(many, *IMAGE, "--redis-url", "redis://valkey:6379").text
    assert variables(shared)["MCP_SIDECAR_REDIS_URL"] == "redis://valkey:6379"
    declined = inject(shared, "--no-redis").text
    assert "MCP_SIDECAR_REDIS_URL" not in variables(declined)
    assert inject(declined, "--repoint").status == 0
    with pytest.raises(UsageError, match="cannot share a store"):
        inject(declined, "--store-claim", "audit")


def network_policy(spec):
    return f"---\napiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {{name: gate}}\nspec: {spec}\n"


ISTIO_POLICY = """---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: gate}
spec: {rules: [{to: [{operation: {ports: ["3000"]}}]}]}
"""


@pytest.mark.parametrize(
    ("policy", "blocks"),
    [
        (network_policy("{podSelector: {}, ingress: [{ports: [{port: 3000}]}]}"), True),
        (network_policy("{podSelector: {}, ingress: [{ports: [{port: 2000, endPort: 4000}]}]}"), True),
        (network_policy("{podSelector: {matchLabels: {app: agent}}, egress: [{ports: [{port: 3000}]}]}"), True),
        (ISTIO_POLICY, True),
        (network_policy("{podSelector: {}, ingress: [{ports: [{port: 3000}, {port: 19463}]}]}"), False),
        (network_policy("{podSelector: {}, ingress: [{ports: [{port: http}]}]}"), False),
        (network_policy("{podSelector: {}, ingress: [{}]}"), False),
        (network_policy("{podSelector: {matchLabels: {app: other}}, ingress: [{ports: [{port: 3000}]}]}"), False),
        (ISTIO_POLICY.replace('"3000"', '"3000", "19463"'), False),
    ],
    ids=range(9),
)
def test_a_policy_that_names_only_the_old_port_is_a_finding(policy, blocks):
    result = inject(NAMED + policy, *IMAGE)
    assert (result.status, "Policy gate names port 3000" in result.warnings) == (int(blocks), blocks)
    assert result.text.endswith(policy)


TWO_PORTS = NAMED.replace("name: metrics", "name: admin").replace(
    "targetPort: http", "targetPort: http\n    - port: 9090"
)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (NAMED, (), "give --image"),
        (TWO_PORTS, IMAGE, "has the ports 3000, 9090: name the MCP server's with --port"),
        (NAMED, (*IMAGE, "--port", "web"), "has no port web"),
        (NAMED, (*IMAGE, "--workload", "wether"), "no workload wether in the input: it has weather"),
        (NAMED.replace("path: /ready,", "scheme: HTTPS,"), IMAGE, "marked HTTPS"),
        (NAMED.replace("name: metrics", "name: mcp-admin"), IMAGE, "named mcp-admin"),
        (NAMED.replace("name: server", "name: mcp-sidecar"), IMAGE, "did not add"),
        (NAMED, (*IMAGE, "--redis-url", "redis://:hunter2@valkey"), "^(?!.*hunter2).*--redis-secret"),
        (NAMED, (*IMAGE, "--set", "captur=all"), "did you mean capture"),
        (NAMED, (*IMAGE, "--set", "capture=most"), "expected one of"),
        (NAMED, (*IMAGE, "--set", "key=abc"), "use --secret"),
    ],
    ids=range(11),
)
def test_a_mistake_gets_its_remedy(text, arguments, message):
    with pytest.raises(UsageError, match=message):
        inject(text, *arguments)


def test_a_policy_that_admits_the_port_by_name_alone_is_pointed_out():
    name = sidecar(inject(NAMED, *IMAGE).text)["ports"][0]["name"]
    for ports, told in ((f"{{port: {name}}}", True), (f"{{port: {name}}}, {{port: 19463}}", False)):
        policy = network_policy(f"{{podSelector: {{}}, ingress: [{{ports: [{ports}]}}]}}")
        assert (f"NetworkPolicy gate admits the port {name} by name" in inject(NAMED + policy, *IMAGE).notes) is told


@pytest.mark.parametrize(("strategy", "told"), [("RollingUpdate", True), ("Recreate", False)])
def test_a_claim_that_would_stall_later_rollouts_is_pointed_out(strategy, told):
    text = edited(NUMERIC, "Deployment", lambda deployment: deployment["spec"].update(strategy={"type": strategy}))
    assert ("ReadWriteOnce" in inject(text, *IMAGE, "--store-claim", "audit").notes) is told


def test_a_service_that_leads_to_a_proxy_in_the_pod_is_not_to_be_led_past_it():
    gate = {"name": "login", "image": "oauth2-proxy", "ports": [{"name": "web", "containerPort": 4180}]}
    text = with_pod(NUMERIC, lambda pod: pod["containers"].append(gate))
    text = edited(text, "Service", lambda service: service["spec"].update(ports=[{"port": 80, "targetPort": "web"}]))
    result = inject(text, *IMAGE, "--container", "tickets", "--port", "8000")
    assert "point login at 127.0.0.1:19464" in result.warnings  # the pod uses 19463 itself
    assert "targetPort" not in result.warnings + result.notes
