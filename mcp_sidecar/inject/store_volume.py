"""The volume of the sidecar's store: an emptyDir, a claim, or none when the store is off."""

from mcp_sidecar.inject import container
from mcp_sidecar.inject.resources import Data, discard_named, named, put_named
from mcp_sidecar.inject.workloads import Workload
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import values

NAME = "mcp-sidecar-store"
# The cluster autoscaler keeps a node for as long as a pod on it has an emptyDir that is not listed here.
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"


def configure(workload: Workload, sidecar: Data, claim: str | None) -> None:
    if not _store_is_on(sidecar):
        if claim or container.has(sidecar, "hub"):
            option = "--store-claim" if claim else "--hub"
            raise UsageError(f"{workload} has the store off, and {option} needs it: give --set store=on")
        discard_named(sidecar, "volumeMounts", NAME)
        remove(workload)
        return
    if claim:
        put_named(workload.pod, "volumes", {"name": NAME, "persistentVolumeClaim": {"claimName": claim}})
    elif not _volume(workload):
        # No sizeLimit: the store bounds itself, and the kubelet would evict the server for exceeding one.
        put_named(workload.pod, "volumes", {"name": NAME, "emptyDir": {}})
    if not named(sidecar, "volumeMounts", NAME):
        put_named(sidecar, "volumeMounts", {"name": NAME, "mountPath": "/var/lib/mcp-sidecar"})
    if "emptyDir" in _volume(workload):
        workload.add_to_annotation(_SAFE_TO_EVICT, NAME)
    else:
        workload.remove_from_annotation(_SAFE_TO_EVICT, NAME)


def remove(workload: Workload) -> None:
    discard_named(workload.pod, "volumes", NAME)
    workload.remove_from_annotation(_SAFE_TO_EVICT, NAME)


def is_claimed(workload: Workload) -> bool:
    return "persistentVolumeClaim" in _volume(workload)


def _volume(workload: Workload) -> Data:
    return named(workload.pod, "volumes", NAME) or {}


def _store_is_on(sidecar: Data) -> bool:
    try:
        return values.switch(str(container.value_of(sidecar, "store") or "on"))
    except ValueError:  # such as a reference to another variable
        return True
