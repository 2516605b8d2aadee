"""The three ways to get a pod with the sidecar, and the variables that a kubelet would give its containers."""

import re

from tests.deploy.programs import render, run
from tests.inject.running import IMAGE, NAMED, inject

SOURCES = {
    "chart": render,
    "kustomize": lambda: run("kustomize", "build", "deploy/kustomize"),
    "inject": lambda: inject(NAMED, *IMAGE, "--secret", "mine").text,
}


def environment(container, secret, pod_address):
    fields = {
        "status.podIP": pod_address,
        "metadata.namespace": "servers",
        "metadata.labels['pod-template-hash']": "7c9d5b",
    }
    variables = {}
    for each in container["env"]:
        match each:
            case {"valueFrom": {"secretKeyRef": {"key": key}}}:
                variables[each["name"]] = secret[key]
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                variables[each["name"]] = fields[path]
            case _:
                variables[each["name"]] = expand(each["value"], variables)
    return variables


def expand(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)
