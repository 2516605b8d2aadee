"""Settings as people give them, and one clear line when they are wrong."""

import socket

import click
import pytest
from click.testing import CliRunner

from mcp_sidecar.app.names import name_of_command
from mcp_sidecar.cli.options import with_settings
from mcp_sidecar.net.hosts import HostRule
from mcp_sidecar.settings.values import upstream
from tests.support.sidecar import run_cli


def settings_from(*arguments, env=None):
    command = click.command()(with_settings()(lambda settings: settings))
    return CliRunner().invoke(command, arguments, env=env, standalone_mode=False, catch_exceptions=False).return_value


def test_a_flag_wins_over_a_variable_and_that_over_the_file(tmp_path):
    text = 'name = "file"\nmax-body = "1 MiB"\ncapture = "all"\nupstream = 3000\n'
    text += 'store = false\n[capture_tool]\npay = "shape"\n'
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    env = {"MCP_SIDECAR_NAME": "variable", "MCP_SIDECAR_CAPTURE": "errors", "MCP_SIDECAR_REDACT_KEY": "pin, ssn"}
    found = settings_from("--config", str(tmp_path / "c.toml"), "--name", "flag", env=env)
    assert (found.name, found.capture, found.max_body, found.store) == ("flag", "errors", 1048576, False)
    assert (found.redact_key, found.capture_tool, str(found.upstream)) == (
        ("pin", "ssn"),
        (("pay", "shape"),),
        "http://127.0.0.1:3000",
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("3000", "http://127.0.0.1:3000"),
        (":3000/mcp", "http://127.0.0.1:3000/mcp"),
        ("localhost:3000", "http://localhost:3000"),
        (" HTTPS://Api.Example.com/mcp ", "https://api.example.com/mcp"),
        ("[::1]:3000", "http://[::1]:3000"),
        ("unix:///run/mcp.sock", "unix:/run/mcp.sock"),
    ],
)
def test_upstream_as_people_type_it(typed, meant):
    assert str(upstream(typed)) == meant


@pytest.mark.parametrize(
    ("server", "client_used", "server_sees"),
    [
        ("3000", b"localhost:8080", b"localhost:8080"),
        ("3000", b"mcp.example.com", b"mcp.example.com"),
        ("3000", b"a.public.example:443", b"127.0.0.1:3000"),
        ("https://api.example.com", b"localhost:8080", b"api.example.com"),
        ("https://api.example.com", b"[::1]:8080", b"api.example.com"),
        ("https://api.example.com", b"mcp.example.com", b"mcp.example.com"),
        ("host.docker.internal:3000", b"localhost:8080", b"localhost:8080"),
    ],
)
def test_the_host_rule(server, client_used, server_sees):
    assert HostRule(upstream(server), ["*.public.example"]).for_upstream(client_used) == server_sees


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("npx -y @scope/weather@1.2 --key x", "weather"),
        ("node /srv/weather/dist/index.js", "weather"),
        ("python3 -m weather", "weather"),
        ("python -W ignore /srv/weather.py stdio", "weather"),
        ("docker run -i --rm -e API_KEY acme/weather:1.2", "weather"),
        ("uv run server.py", "server"),
        ("uv --directory /srv/weather run server.py", "weather"),
        ("uv run --project /srv/tools weather", "weather"),
        ("/usr/bin/weather secret", "weather"),
        ("env X=1 weather", "weather"),
        ("/usr/bin/env -i -u HOME KEY=secret npx -y @acme/weather@1", "weather"),
        ("env KEY=secret", "env"),
    ],
)
def test_a_child_is_named_after_what_it_runs(command, name):
    assert name_of_command(command.split()) == name


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run", "--upstream URL"),
        ("run --upstream ftp://x", "an http(s) URL"),
        ("run --upstream http://user:hunter2@x", "leave them out"),
        ("run --upstream 8080", "--listen"),
        ("run --upstream 1 --max-body lots", "--max-body: expected a size"),
        ("run --upstraem 1", "--upstream"),
        ("run --upstream 1 --admin off --console off --listen {taken}", "address already in use"),
        ("run --upstream 1 --config {folder}/typo.toml", "did you mean max_body?"),
        ("run --upstream 1 --rejection-rule is_error=(", "not a regular expression"),
        ("stdio -- no-such-program", "cannot run no-such-program"),
        ("run localhost:3000/mcp", "put --upstream before it"),
        ("run --upstream 0", "expected a port"),
        ("run --upstream 1 --key=", "--key is empty"),
        ("stdio python -m weather", "put -- before"),
        ("--upstream 3000 run", "Options follow the command"),
        ("trcae x", "`mcp-sidecar trace`"),
        ("verify", "`mcp-sidecar audit verify`"),
        ("drain --admin {taken}", "no sidecar"),
    ],
)
def test_a_mistake_gets_one_line(arguments, words, tmp_path):
    (tmp_path / "typo.toml").write_text("max_bodi = 1")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = arguments.format(taken=taken.getsockname()[1], folder=tmp_path).split()
        done = run_cli(*arguments, env={"MCP_SIDECAR_DATA_DIR": str(tmp_path)})
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
    assert "hunter2" not in done.stderr


def test_a_command_in_one_word_is_explained_and_not_repeated(tmp_path):
    done = run_cli("stdio", "--data-dir", tmp_path, "--", "sh server.sh hunter2")
    assert done.stderr == "mcp-sidecar: sh and its arguments were given as one word: give each apart, without quotes\n"


def test_a_misspelt_variable_is_named_and_those_of_kubernetes_are_not():
    names = ("REDACT_KEYS", "CAPTURE", "PORT", "SERVICE_HOST", "SERVICE_PORT_ADMIN", "PORT_8080_TCP", "CHECK_TOKEN")
    command = click.command()(with_settings("name")(lambda settings: None))
    assert CliRunner().invoke(command, env={f"MCP_SIDECAR_{name}": "x" for name in names}).stderr == (
        "mcp-sidecar: warning: 'MCP_SIDECAR_REDACT_KEYS' is ignored; did you mean MCP_SIDECAR_REDACT_KEY?\n"
    )
