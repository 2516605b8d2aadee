"""The text around the change stays as it was."""

import contextlib
import json
from operator import itemgetter

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_sidecar.inject import yaml_edit, yaml_tree
from mcp_sidecar.model.errors import UsageError
from tests.inject.running import IMAGE, NAMED, NUMERIC, inject, objects, pod, sidecar
from tests.support.sidecar import run_cli

EVERYTHING = (*IMAGE, "--repoint", "--istio", "--secret", "s", "--redis-url", "redis://r", "--set", "capture=errors")
EVERYTHING += ("--hub", "http://hub:9466", "--pod-monitor-label", "release=monitoring")


def as_list(text):
    return json.loads(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects(text)}))


FORMS = {
    "as written": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR alone": lambda text: text.replace("\n", "\r"),
    "markers": lambda text: f"--- # first\n{text}...\n---\n---\n",
    "kubectl's YAML": lambda text: yaml.safe_dump(as_list(text)),
    "four spaces": lambda text: yaml.safe_dump(as_list(text), indent=4),
    "no last line break": lambda text: yaml.safe_dump_all(as_list(text)["items"]).rstrip(),
    "flow": lambda text: yaml.safe_dump(as_list(text), default_flow_style=True),
    "kubectl's JSON": lambda text: json.dumps(as_list(text), indent=4),
    "JSON with tabs": lambda text: json.dumps(as_list(text), indent="\t"),
    "compact JSON": lambda text: json.dumps(as_list(text), separators=(",", ":")),
}


def flattened(text, form):
    documents = [json.loads(text)] if "JSON" in form else objects(text)
    return [item for document in documents for item in document.get("items", [document])]


@pytest.mark.parametrize("manifest", [NAMED, NUMERIC], ids=["named", "numeric"])
@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_objects_once_and_is_undone_to_the_byte(manifest, form):
    original = FORMS[form](manifest)
    injected = inject(original, *EVERYTHING).text

    expected = objects(inject(manifest, *EVERYTHING).text)
    assert sorted(flattened(injected, form), key=itemgetter("kind")) == sorted(expected, key=itemgetter("kind"))
    assert inject(injected, *EVERYTHING).text == injected
    assert inject(injected, "--undo").text == original


def test_only_the_port_name_changes_among_the_lines_that_were_there():
    injected = inject(NAMED, *IMAGE).text.splitlines()
    remaining = iter(injected)
    assert all(line in remaining for line in NAMED.splitlines() if "http" not in line)
    assert "            - name: mcp-upstream  # MCP" in injected


def test_windows_line_endings_are_used_for_the_new_lines():
    injected = inject(NAMED.replace("\n", "\r\n"), *IMAGE).text
    assert injected.count("\n") == injected.count("\r\n")


@pytest.mark.parametrize("empty", ["", " []", " null", " ~  # none yet"])
def test_an_empty_placeholder_is_filled(empty):
    injected = inject(NAMED.replace("      containers:", f"      initContainers:{empty}\n      containers:"), *IMAGE)
    assert sidecar(injected.text)["name"] == "mcp-sidecar"


def test_a_merged_value_is_overridden_and_its_source_is_left_alone():
    merged = "x-pod: &pod {terminationGracePeriodSeconds: 5}\n" + NAMED.replace(
        "      containers:", "      <<: *pod\n      containers:"
    )
    injected = inject(merged, *IMAGE).text
    assert pod(injected)["terminationGracePeriodSeconds"] == 35
    assert objects(injected)[0]["x-pod"] == {"terminationGracePeriodSeconds": 5}


def test_a_change_that_an_alias_would_spread_is_refused():
    shared = NUMERIC.replace("  annotations:", "  annotations: &notes").replace(
        "      volumes:", "      nodeSelector: *notes\n      volumes:"
    )
    with pytest.raises(UsageError, match="write out its YAML aliases"):
        inject(shared, *IMAGE)


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no Deployment"),
        ("just words", "there is no Deployment"),
        (NAMED.replace("  ports:\n    - port", "\tports:\n    - port"), "line 39: .*spaces, not tabs"),
        (NAMED.replace("name: weather ", "name: {{ .Release.Name }} "), "line 5: .*render it first"),
        (NAMED.replace("&labels", ""), r"line 12: the alias \*labels has no anchor"),
        (NAMED.replace("containerPort: 3000", 'containerPort: "3000"'), r"containers\[0\].ports\[0\].containerPort"),
        (NAMED.replace("      containers:", "      container:"), "missing required field `containers`"),
        (NAMED.replace("kind: Deployment", "kind: deployment"), r"which has deployment \(apps/v1\), Service"),
        (NAMED.replace("apiVersion: ", "apiVersion:\xa0"), "no-break spaces"),
        ("a: 1\nb: \x00\n", "line 2: it holds a control character"),
        ("- " * 2000, "nested too deeply"),
        (ALIAS_BOMB, "aliases expand to more than"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_input_gets_its_cause(text, message):
    with pytest.raises(UsageError, match=message):
        inject(text, *IMAGE)


def test_files_are_changed_in_place_together_or_not_at_all(tmp_path):
    service, deployment = tmp_path / "service.yaml", tmp_path / "deployment.yaml"
    originals = NUMERIC.split("---\n")
    for path, text in zip((service, deployment), originals, strict=True):
        path.write_text(text)
        path.chmod(0o640)

    refused = run_cli("inject", "-i", service, deployment, tmp_path / "missing.yaml", *IMAGE)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
    assert [service.read_text(), deployment.read_text()] == originals

    done = run_cli("inject", "-i", service, deployment, "--repoint", *IMAGE)
    assert (done.returncode, done.stdout) == (0, "")
    assert "targetPort: 19464" in service.read_text()
    assert deployment.stat().st_mode & 0o777 == 0o640
    assert set(tmp_path.iterdir()) == {service, deployment}
    assert run_cli("inject", "--undo", service, deployment).stdout == NUMERIC


WORDS = st.sampled_from(["a", "b", "c", "off", "1", "x: y", "- z", "#", "it's", '"', "two\nlines\n", "", "é", "😀"])
KEYS = st.sampled_from(["a", "b", "c", "a.b/c"])
VALUES = st.recursive(
    WORDS | st.integers(0, 9) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
DOCUMENTS = st.dictionaries(KEYS, VALUES, min_size=1)


@settings(max_examples=300)
@given(DOCUMENTS, DOCUMENTS, st.sampled_from([False, True, None]))
def test_any_document_can_be_rewritten_into_any_other(before, after, flow):
    before, after = ({"kind": "Any"} | json.loads(json.dumps(each)) for each in (before, after))
    text = yaml.safe_dump(before, default_flow_style=flow, allow_unicode=True)
    assert yaml.safe_load(yaml_edit.rewrite(text, yaml_tree.parse(text), after)) == after


JSON_FORMS = [json.dumps(as_list(text)) for each in (NAMED, NUMERIC) for text in (each, inject(each, *EVERYTHING).text)]


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@settings(max_examples=100)
@given(st.data(), VALUES, st.sampled_from([(), ("--undo",)]))
def test_a_wrong_value_anywhere_gets_a_message_or_a_result(data, wrong, undo):
    document = json.loads(data.draw(st.sampled_from(JSON_FORMS)))
    found = list(places(document))
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = wrong
    with contextlib.suppress(UsageError):
        assert json.loads(inject(json.dumps(document), *EVERYTHING, *undo).text)["kind"] == document["kind"]


def test_an_emoji_that_json_has_escaped_survives():
    document = json.loads(JSON_FORMS[0])
    document["items"][0]["spec"]["template"]["metadata"]["labels"]["mood"] = "😀"
    result = json.loads(inject(json.dumps(document), *EVERYTHING).text)
    assert result["items"][0]["spec"]["template"]["metadata"]["labels"]["mood"] == "😀"


def test_mixed_line_ends_are_named():
    with pytest.raises(UsageError, match="line ends are mixed"):
        inject(NAMED.replace("\n", "\r") + "\n", *IMAGE)
