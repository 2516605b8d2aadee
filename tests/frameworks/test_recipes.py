"""Each recipe in docs/runs.md, run as it stands with a scripted model: three servers see one run and one client."""

import contextlib
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.support import messages as m
from tests.support.rig import Rig
from tests.support.sidecar import clean_environment

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools/frameworks"
NAMES = ["alerts", "logs", "deploys"]  # each server has one tool

# Each of these models calls every tool in `names` once.
MODELS = {
    "LangChain": """
        from langchain_core.language_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage

        class Model(GenericFakeChatModel):
            def bind_tools(self, tools, **options):
                return self

        calls = [{"name": name, "args": {}, "id": name} for name in names]
        model = Model(messages=iter([AIMessage("", tool_calls=calls), "done"]))
    """,
    "OpenAI Agents": """
        from agents import set_tracing_disabled
        from agents.testing import ScriptedModel, assistant_message, function_call

        set_tracing_disabled(True)
        model = ScriptedModel([[function_call(name, {}, call_id=name) for name in names], [assistant_message("done")]])
    """,
    "pydantic-ai": """
        from pydantic_ai.models.test import TestModel

        model = TestModel()
    """,
    "Vercel AI SDK": """
        import { MockLanguageModelV3 } from "ai/test";

        const model = new MockLanguageModelV3({
          doGenerate: {
            content: names.map((name) => ({ type: "tool-call", toolCallId: name, toolName: name, input: "{}" })),
            finishReason: { unified: "tool-calls" },
            usage: { inputTokens: {}, outputTokens: {} },
            warnings: [],
          },
        });
    """,
}


def server_with(tool):
    def script(request, peer):
        if request.method != "POST":
            peer.reply(status=405)
        elif "id" not in request.json:
            peer.reply(status=202)
        else:
            id = request.json["id"]
            answers = {
                "initialize": m.initialized("2025-06-18", id),
                "tools/list": m.result(id, tools=[m.tool(tool, required=())]),
                "tools/call": m.text_result(id=id),
            }
            peer.reply(answers.get(request.json["method"], m.error(-32601, "Method not found", id)))

    return script


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    with contextlib.ExitStack() as running:
        yield [
            running.enter_context(Rig("--client-header", "X-Agent", data_dir=tmp_path_factory.mktemp(name)))
            for name in NAMES
        ]


def command_for(framework, urls):
    page = (ROOT / "docs/runs.md").read_text()
    language, recipe = re.search(rf"### {framework}\n\n```(\w+)\n(.*?)```", page, re.DOTALL).groups()
    model = textwrap.dedent(MODELS[framework])
    if language == "js":
        node = shutil.which("node", path=TOOLS / "node/bin") or "node"
        given = f"const names = {NAMES}, urls = {urls}, prompt = 'Go';"
        return [node, "--input-type=module", "-e", given + model + recipe]
    given = f"import asyncio\nnames, urls, prompt = {NAMES}, {urls}, 'Go'"
    main = f"async def main():\n{textwrap.indent(recipe, '    ')}\nasyncio.run(main())"
    return [TOOLS / "python/bin/python", "-c", given + model + main]


@pytest.mark.parametrize("framework", MODELS)
def test_one_run_over_three_servers(rigs, framework):
    for rig, name in zip(rigs, NAMES, strict=True):
        rig.reset()
        rig.serve(server_with(name))
    command = command_for(framework, [f"{rig.sidecar.url}/mcp" for rig in rigs])
    ran = subprocess.run(command, cwd=TOOLS, env=clean_environment(), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    endings = [rig.ending() for rig in rigs]
    assert [(event["tool"], event["outcome"], event["client"]) for event in endings] == [
        (name, "success", "triage") for name in NAMES
    ]
    assert len({(event["run_id"], event["trace_id"]) for event in endings}) == 1
