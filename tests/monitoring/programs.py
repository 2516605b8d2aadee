"""The programs that setup.sh provides."""

import os
import shutil
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/rules/mcp-sidecar.rules.yml"


def program(name):
    found = shutil.which(name, path=f"{ROOT / '.tools/monitoring/bin'}{os.pathsep}{os.environ['PATH']}")
    assert found, f"{name} is missing: run `make test-monitoring`"
    return found


def run(name, *arguments, check=True, **options):
    result = subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def promtool_test(folder, *tests):
    """Runs promtool's unit tests against the committed rules, with a sample and an evaluation each minute."""
    document = {
        "rule_files": [str(RULES)],
        "evaluation_interval": "1m",
        "group_eval_order": ["mcp-sidecar-history", "mcp-sidecar"],
        "tests": [{"interval": "1m"} | test for test in tests],
    }
    (folder / "test.yml").write_text(yaml.safe_dump(document))
    run("promtool", "test", "rules", folder / "test.yml")


def series(text, **labels):
    """Lines of `metric{labels} values` as promtool's input, with `labels` added to each."""
    added = "".join(f'{name}="{value}",' for name, value in labels.items())
    lines = [line.strip().rpartition("} ") for line in text.splitlines() if line.strip()]
    return [{"series": selector.replace("{", "{" + added, 1) + "}", "values": values} for selector, _, values in lines]
