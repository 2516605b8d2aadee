"""`mcp-sidecar inject`: add the sidecar to Kubernetes manifests."""

import json
import math
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcp_sidecar.cli.options import json_option
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import values

if TYPE_CHECKING:
    from mcp_sidecar.inject.manifests import ManifestFile


def _whole_seconds(text: str) -> int:
    return math.ceil(values.seconds(text))


def _label(text: str) -> tuple[str, str]:
    word = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
    found = re.fullmatch(rf"((?:[-a-z0-9.]{{1,253}}/)?{word})=({word}|)", text, re.ASCII)
    if found is None:
        raise ValueError("expected a Kubernetes label, such as release=kube-prometheus-stack")
    return found[1], found[2]


@click.command(short_help="Add the sidecar to Kubernetes manifests.")
@click.argument("files", metavar="FILE...", nargs=-1)
@click.option("--image", metavar="IMAGE", help="The sidecar's image in your registry. Needed the first time.")
@click.option(
    "--workload",
    "workloads",
    metavar="NAME",
    multiple=True,
    help="The workload to change, if the files hold several.  [repeatable]",
)
@click.option("--port", metavar="PORT", help="The server's port, by number or name, if the pod has several.")
@click.option("--container", metavar="NAME", help="The server's container, if it does not declare that port.")
@click.option(
    "--loopback/--no-loopback", default=None, help="The server listens only on 127.0.0.1, not at the pod's address."
)
@click.option("--repoint", is_flag=True, help="Once every pod has the sidecar, point a numeric targetPort at it.")
@click.option("--secret", metavar="NAME", help="A Secret with `key` and `console-token`. Turns the console on.")
@click.option("--store-claim", metavar="NAME", help="Keep the store on this PersistentVolumeClaim, not an emptyDir.")
@click.option("--redis-url", metavar="URL", help="Valkey or Redis, to correlate calls across replicas.")
@click.option("--redis-secret", metavar="NAME", help="A Secret whose `url` is the Redis URL, if that has a password.")
@click.option("--no-redis", is_flag=True, help="Run several replicas without shared state.")
@click.option("--hub", metavar="URL", type=values.http_url, help="Ship events to this hub.")
@click.option(
    "--hub-secret", metavar="NAME", help="A Secret whose `token` is the hub's.  [default: mcp-sidecar-hub-token]"
)
@click.option("--pod-monitor", is_flag=True, help="Add a PodMonitor, for the Prometheus Operator.")
@click.option(
    "--pod-monitor-label",
    "pod_monitor_labels",
    metavar="NAME=VALUE",
    type=_label,
    multiple=True,
    help="Add a PodMonitor with a label that your Prometheus selects by.  [repeatable]",
)
@click.option(
    "--drain-timeout",
    "drain_seconds",
    metavar="TIME",
    type=_whole_seconds,
    help="How long a pod that stops waits for open calls.  [default: 25s]",
)
@click.option("--istio", is_flag=True, help="Keep the metrics scrapeable under Istio's strict mTLS.")
@click.option(
    "--bind",
    metavar="IP",
    type=values.ip_address,
    help="The sidecar's address: `::` for an IPv6 cluster.  [default: 0.0.0.0]",
)
@click.option(
    "--set", "assignments", metavar="NAME=VALUE", multiple=True, help="A setting or OTEL_ variable.  [repeatable]"
)
@click.option("--undo", is_flag=True, help="Take the sidecar out again.")
@click.option("-i", "--in-place", is_flag=True, help="Change the files, and print no manifests.")
@json_option
def inject(
    files: tuple[str, ...], assignments: tuple[str, ...], undo: bool, in_place: bool, as_json: bool, **given: Any
) -> int:
    """Add the sidecar to Kubernetes manifests.

    Reads YAML or JSON from each FILE, or from standard input, and prints it with the sidecar added. Comments and
    everything else stay as they are. Exits with 1 if something needs your attention before you apply the result.
    """
    from mcp_sidecar.inject import plan
    from mcp_sidecar.inject.manifests import ManifestFile
    from mcp_sidecar.inject.options import Options, environment_of

    if not files and sys.stdin.isatty():
        raise UsageError("give a manifest file, or pipe one in")
    files = tuple(dict.fromkeys(files or ["-"]))
    if in_place and "-" in files:
        raise UsageError("--in-place needs files, not standard input")
    options = Options(environment=environment_of(assignments), **given)
    manifests = [ManifestFile("standard input" if name == "-" else name, _read(name)) for name in files]
    resources = [resource for manifest in manifests for resource in manifest.resources()]
    report = plan.undo(resources, options.workloads) if undo else plan.inject(resources, options)

    texts = {manifest: manifest.text() for manifest in manifests}
    changed = [manifest for manifest, text in texts.items() if text != manifest.original]
    if in_place:
        _write({manifest: texts[manifest] for manifest in changed})
    output = _joined(list(texts.values()))
    if as_json:
        click.echo(json.dumps(vars(report) | {"changed": [each.name for each in changed], "manifests": output}))
    else:
        click.echo(b"" if in_place else output.encode(), nl=False)
        for line in dict.fromkeys(report.notes + [f"Warning: {warning}" for warning in report.warnings]):
            click.echo(printable(line), err=True)
    return 1 if report.warnings else 0


def _read(name: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except IsADirectoryError:
        raise UsageError(f"{name} is a folder: name its files, as in {Path(name, '*.yaml')}") from None
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None


def _joined(texts: list[str]) -> str:
    output, *rest = texts
    for text in (text.removeprefix("\ufeff") for text in rest):
        output += "\n" * (not output.endswith("\n")) + "---\n" * (not text.startswith("---")) + text
    # kubectl reads a stream that opens with a brace as JSON, in which `---` is an error.
    return "---\n" + output if rest and output.lstrip().startswith("{") else output


def _write(texts: dict["ManifestFile", str]) -> None:
    """Every file is written in full beside its original before any is replaced, so a full disk loses nothing."""
    staged: dict[Path, str] = {}
    try:
        for manifest, text in texts.items():
            path = Path(manifest.name).resolve()
            with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
                staged[path] = file.name
                file.write(text.encode())
            shutil.copymode(path, file.name)
        for path, temporary in staged.items():
            os.replace(temporary, path)
    except OSError as error:
        for temporary in staged.values():
            Path(temporary).unlink(missing_ok=True)
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
