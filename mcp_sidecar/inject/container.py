"""The sidecar's container. The chart and the kustomize example in deploy/ hold the same one."""

from mcp_sidecar.inject.resources import Data, discard_named, named, put_named

NAME = "mcp-sidecar"
ADMIN_PORT_NAME = "mcp-admin"
USER = 65532


def build(port: Data, admin_port: int) -> Data:
    def probe(path: str, period: int, failures: int) -> Data:
        get = {"path": path, "port": ADMIN_PORT_NAME}
        return {"httpGet": get, "periodSeconds": period, "timeoutSeconds": 3, "failureThreshold": failures}

    return {
        "name": NAME,
        "image": None,
        "restartPolicy": "Always",
        "args": ["run"],
        "env": [
            # The dashboards filter exported events by their namespace.
            {"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            {"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "k8s.namespace.name=$(POD_NAMESPACE)"},
        ],
        "ports": [port, {"name": ADMIN_PORT_NAME, "containerPort": admin_port}],
        # The server starts only once this probe passes, so it must not look at the server.
        "startupProbe": probe("/healthz", 1, 60),
        "livenessProbe": probe("/healthz", 10, 6),
        "readinessProbe": probe("/readyz", 5, 3),
        # SIGTERM reaches a native sidecar only after the server has exited, too late to drain.
        "lifecycle": {"preStop": {"exec": {"command": ["mcp-sidecar", "drain"]}}},
        "resources": {"requests": {"cpu": "50m", "memory": "96Mi"}, "limits": {"memory": "512Mi"}},
        "securityContext": {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def set_value(container: Data, setting: str, value: str) -> None:
    put_named(container, "env", {"name": variable(setting), "value": value})


def set_secret(container: Data, setting: str, secret: str, key: str) -> None:
    source = {"secretKeyRef": {"name": secret, "key": key}}
    put_named(container, "env", {"name": variable(setting), "valueFrom": source})


def set_field(container: Data, setting: str, path: str) -> None:
    """From a field of the pod, which Kubernetes fills in when the pod starts."""
    put_named(container, "env", {"name": variable(setting), "valueFrom": {"fieldRef": {"fieldPath": path}}})


def value_of(container: Data, setting: str) -> str | None:
    return (named(container, "env", variable(setting)) or {}).get("value")


def unset(container: Data, setting: str) -> None:
    discard_named(container, "env", variable(setting))


def has(container: Data, setting: str) -> bool:
    return named(container, "env", variable(setting)) is not None


def variable(setting: str) -> str:
    return f"MCP_SIDECAR_{setting.upper()}"
