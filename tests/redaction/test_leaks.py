"""Leaks and over-masking that users of other proxies have met, through the real program."""

import sys

from tests.redaction.samples import noise
from tests.support import messages as m
from tests.support.rig import Rig
from tests.support.sidecar import Sidecar, eventually, run_cli
from tests.support.wire import Upstream, post

KEY = "fc-7" + noise(28)
PROSE = "Tell Ada that she has diabetes"


def test_a_key_in_the_path_is_in_no_output(tmp_path):
    upstream = Upstream()
    upstream.script = lambda seen, peer: peer.reply(m.tool_failure(f"No account for {KEY} or {KEY[::-1]}"))
    url = f"{upstream.url.removesuffix('/mcp')}/{KEY}/v2/mcp"
    try:
        with Sidecar("--upstream", url, "--capture", "errors", data_dir=tmp_path) as sidecar:
            post(sidecar.port, m.call(), target=f"/{KEY[::-1]}/v2/mcp")  # a caller with a key of its own
            (ended,) = eventually(lambda: [event for event in sidecar.events() if "outcome" in event])
        upstream.script = lambda seen, peer: peer.reply(m.error(-32600, f"no route /{KEY}/v2/mcp"), 400)
        checked = run_cli("check", url, "--json", "--timeout", "2")
    finally:
        upstream.close()
    assert ended["error_text"] == "No account for [redacted:credential] or [redacted:credential]"
    assert "/[redacted:credential]/v2/mcp" in "".join(sidecar.stderr)
    assert "/[redacted:credential]/v2/mcp" in checked.stdout + checked.stderr
    assert KEY not in "".join([*sidecar.stdout, *sidecar.stderr, checked.stdout, checked.stderr])


def test_a_wrapped_server_can_ask_its_user_to_sign_in(tmp_path):
    link = "https://login.example.test/authorize?client_id=app&state=4f1d&code_challenge=E9Melhoa2OwvFrEMTJguCHaoe"
    program = f"import sys; print('Connecting to', sys.argv[1], '\\nOpen {link}', file=sys.stderr)"
    command = (sys.executable, "-c", program, f"https://mcp.example.test/{KEY}/v2/mcp")
    stderr = run_cli("stdio", "--data-dir", tmp_path, "--", *command, input="").stderr
    assert f"Open {link}\n" in stderr
    assert "https://mcp.example.test/[redacted:credential]/v2/mcp" in stderr


def test_prose_in_a_name_is_in_no_event(tmp_path):
    with Rig(data_dir=tmp_path) as rig:
        rig.answer(m.error(-32602, f"Unknown tool: {PROSE}"))
        rig.post(m.call(PROSE, arguments={PROSE: 1}))
        ended = rig.ending()
        (started,) = rig.events("tool.started")
    assert (ended["reason"], ended["tool"]) == ("unknown_tool", "[redacted:prose]")
    assert ended["arguments_ref"] == started["arguments_ref"]
    assert "diabetes" not in "".join(rig.sidecar.stdout + rig.sidecar.stderr)
