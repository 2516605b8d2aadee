"""The official Python client and the official Python server, with the sidecar between them."""

import asyncio
import contextlib
import secrets
import socket
import subprocess
import sys
import time

import httpx2
import jwt
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.server.auth.provider import AccessToken, AuthorizationCode, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from mcp.types import ElicitResult

from mcp_sidecar.demo import task_messages
from mcp_sidecar.demo.server import sample_app, serving
from mcp_sidecar.demo.task_client import TaskClient
from tests.support.otlp import OtlpReceiver
from tests.support.sidecar import clean_environment

ERAS = pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        yield bound


@pytest.fixture
def sidecar(start_sidecar, listener):
    return start_sidecar("--upstream", listener.getsockname()[1])


def calculator(**options):
    server = MCPServer("calculator", log_level=None, **options)

    @server.tool()
    def divide(a: int, b: int) -> float:
        return a / b

    return server.streamable_http_app()


# A process has one tracer provider for good, so the traced client and server get a process of their own.
TRACED_CLIENT_AND_SERVER = """
import asyncio, socket, sys
from mcp import Client
from mcp.server.mcpserver import MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from mcp_sidecar.demo.server import serving

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
server = MCPServer("greeter", log_level=None)
server.add_tool(lambda: "hello", name="greet")

async def main(url, descriptor):
    async with serving(server.streamable_http_app(), socket.socket(fileno=int(descriptor))):
        for mode in ("auto", "legacy"):
            async with Client(url, mode=mode) as client:
                await client.call_tool("greet")

asyncio.run(main(*sys.argv[1:]))
"""


def test_the_spans_of_client_sidecar_and_server_are_parent_child_and_grandchild(start_sidecar, listener):
    with OtlpReceiver() as collector:
        env = collector.env | {"OTEL_SERVICE_NAME": "sidecar"}
        sidecar = start_sidecar("--upstream", listener.getsockname()[1], env=env)
        subprocess.run(
            [sys.executable, "-c", TRACED_CLIENT_AND_SERVER, f"{sidecar.url}/mcp", str(listener.fileno())],
            env=clean_environment(collector.env | {"OTEL_SERVICE_NAME": "sdk"}),
            pass_fds=[listener.fileno()],
            check=True,
        )

        finished = sidecar.wait_for("tool.finished", count=2)
        assert [event["protocol_version"] for event in finished] == ["2026-07-28", "2025-11-25"]
        for event in finished:
            (ours,) = collector.wait_for_spans(span_id=event["span_id"], trace_id=event["trace_id"])
            (clients,) = collector.spans(span_id=ours["parent_id"], trace_id=event["trace_id"])
            (servers,) = collector.spans(parent_id=ours["span_id"], trace_id=event["trace_id"])
            family = (clients, ours, servers)
            assert [span["resource"]["service.name"] for span in family] == ["sdk", "sidecar", "sdk"]
            assert [span["kind"] for span in family] == ["CLIENT", "SERVER", "SERVER"]
            assert all(span["name"].endswith("tools/call greet") for span in family)
            assert clients["parent_id"] is None


@ERAS
async def test_three_bad_calls_and_a_crash_in_ten_give_a_rejected_ratio_of_three_tenths(
    sidecar, listener, mode, revision
):
    good, crashing = {"a": 6, "b": 3}, {"a": 6, "b": 0}
    bad = [{"a": "six", "b": 3}, {"a": 6}, {}]
    async with serving(calculator(), listener), Client(f"{sidecar.url}/mcp", mode=mode) as client:
        results = [await client.call_tool("divide", arguments) for arguments in [*bad, crashing, *6 * [good]]]

    assert [result.is_error for result in results] == 4 * [True] + 6 * [False]
    sidecar.wait_for("tool.finished", count=7, protocol_version=revision)
    assert len(sidecar.events("tool.rejected", outcome="invalid_input", reason="invalid_arguments")) == 3
    assert len(sidecar.events("tool.finished", outcome="tool_error")) == 1
    assert sidecar.metric("mcp_tool_rejected_ratio", tool="divide") == 0.3
    assert sidecar.metric("mcp_tool_finished_total", tool="divide", outcome="tool_error") == 1
    assert not sidecar.events("compat.finding")


async def test_four_tasks_of_which_one_waits_through_five_polls_give_an_input_ratio_of_a_quarter(sidecar, listener):
    async def poll(client, task):
        await asyncio.sleep(0.05)
        return await client.request(task_messages.GET, task_messages.TaskParams(task_id=task.task_id))

    async def follow(client, deep):
        task = await client.session.call_tool("diagnose", {"service": "search", "deep": deep}, allow_claimed=True)
        waits = 0
        while task.status != "completed":
            task = await poll(client, task)
            waits += task.status == "input_required"
            if waits == 5 and task.input_requests:
                answers = dict.fromkeys(task.input_requests, ElicitResult(action="decline"))
                update = task_messages.UpdateParams(task_id=task.task_id, input_responses=answers)
                await client.request(task_messages.UPDATE, update)
        return task.task_id, waits

    async def never_asked(context, params):
        raise AssertionError("the test answers by itself")

    async with (
        serving(sample_app("127.0.0.1", change_after=None), listener),
        Client(f"{sidecar.url}/mcp", extensions=[TaskClient()], elicitation_callback=never_asked) as client,
    ):
        tasks = dict(await asyncio.gather(*(follow(client, deep) for deep in (False, True, False, False))))

    assert list(tasks.values()) == [0, 5, 0, 0]
    finished = sidecar.wait_for("tool.finished", count=4, outcome="success")
    assert sidecar.metric("mcp_task_input_ratio", tool="diagnose") == 0.25
    chains = [sidecar.events(trace_id=trace_id) for trace_id in {event["trace_id"] for event in finished}]
    assert sorted([e["event"] for e in chain if e["event"] != "request.finished"] for chain in chains) == [
        *3 * [["tool.started", "task.created", "task.finished", "tool.finished"]],
        ["tool.started", "task.created", "task.input", "task.resumed", "task.finished", "tool.finished"],
    ]
    for chain in chains:
        assert all(event in chain for event in sidecar.events(task_ref=chain[-1]["task_ref"]))
    assert not any(task_id in "".join(sidecar.stdout + sidecar.stderr) for task_id in tasks)


class AuthorizationServer:
    """Registers any client and lets its user in at once. The SDK serves the endpoints and checks PKCE."""

    def __init__(self):
        self.clients, self.codes, self.tokens = {}, {}, {}

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def authorize(self, client, params):
        code = secrets.token_urlsafe()
        granted = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **granted
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        scopes, resource = authorization_code.scopes, authorization_code.resource
        token = jwt.encode({"sub": "on-call-engineer", "scope": " ".join(scopes)}, secrets.token_bytes(32))
        self.tokens[token] = AccessToken(token=token, client_id=client.client_id, scopes=scopes, resource=resource)
        return OAuthToken(access_token=token, expires_in=60)

    async def load_access_token(self, token):
        return self.tokens.get(token)


@ERAS
async def test_oauth_discovery_registration_and_login_work_through_the_sidecar(sidecar, listener, mode, revision):
    authority = AuthorizationServer()
    settings = AuthSettings(
        issuer_url=sidecar.url,
        resource_server_url=f"{sidecar.url}/mcp",
        validate_token_resource=True,
        required_scopes=["divide"],
        client_registration_options=ClientRegistrationOptions(enabled=True, default_scopes=["divide"]),
    )

    async def browser(url):
        async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as http:
            with contextlib.suppress(httpx2.TransportError):  # the client stops listening once it has the code
                await http.get(url)

    async with (
        serving(calculator(auth=settings, auth_server_provider=authority), listener),
        Client(f"{sidecar.url}/mcp", mode=mode, auth=BrowserAuth("test", open_url=browser)) as client,
    ):
        result = await client.call_tool("divide", {"a": 6, "b": 3})

    assert result.structured_content == {"result": 2.0}
    (finished,) = sidecar.wait_for("tool.finished", outcome="success", protocol_version=revision)
    assert (finished["subject"], finished["scopes"]) == ("on-call-engineer", ["divide"])
    assert sidecar.events(outcome="denied", reason="unauthenticated", http_status=401)
    assert not sidecar.events("compat.finding")
    outputs = "".join([sidecar.metrics_text(), *sidecar.stdout, *sidecar.stderr])
    (code,), (token,) = authority.codes, authority.tokens
    assert code not in outputs
    assert token.rpartition(".")[2] not in outputs
