"""Runs the command in this process, and reads its output with PyYAML, which shares no code with it."""

import json
from pathlib import Path
from types import SimpleNamespace

import yaml
from click.testing import CliRunner

from mcp_sidecar.cli.inject import inject as command

MANIFESTS = Path(__file__).with_name("manifests")
NAMED = (MANIFESTS / "named.yaml").read_text(encoding="utf-8")
NUMERIC = (MANIFESTS / "numeric.yaml").read_text(encoding="utf-8")
IMAGE = ("--image", "registry.example.com/mcp-sidecar:1")


def inject(text, *arguments):
    result = CliRunner().invoke(
        command, [*arguments, "--json"], input=text.encode(), standalone_mode=False, catch_exceptions=False
    )
    report = json.loads(result.stdout)
    return SimpleNamespace(
        text=report["manifests"],
        notes="\n".join(report["notes"]),
        warnings="\n".join(report["warnings"]),
        status=result.return_value,
    )


def objects(text):
    return [document for document in yaml.safe_load_all(text) if document]


def first(text, kind):
    return next(each for each in objects(text) if each["kind"] == kind)


def pod(text):
    return first(text, "Deployment")["spec"]["template"]["spec"]


def sidecar(text):
    return pod(text)["initContainers"][-1]


def variables(text):
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in sidecar(text)["env"]}


def edited(text, kind, change):
    documents = objects(text)
    change(next(each for each in documents if each["kind"] == kind))
    return yaml.safe_dump_all(json.loads(json.dumps(documents)))


def with_pod(text, change):
    return edited(text, "Deployment", lambda deployment: change(deployment["spec"]["template"]["spec"]))
