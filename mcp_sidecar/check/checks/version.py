"""Version: a revision is agreed on, and any other is refused properly."""

from mcp_sidecar.check.checks.definition import check
from mcp_sidecar.check.client import MCP, VERSION_HEADER
from mcp_sidecar.check.conversation import params_of
from mcp_sidecar.check.probe import Probe, listings
from mcp_sidecar.check.replies import Json, Reply, sequence
from mcp_sidecar.check.results import NO_AGREEMENT, Failed, Skipped, fail_on
from mcp_sidecar.protocol.error_codes import UNSUPPORTED_VERSION

# In the future, so that a server for both eras cannot take it for an old revision.
_UNHEARD_OF = "2999-01-01"
_FIRST_WITH_HEADER = "2025-06-18"


@check(
    "version.agreed",
    "The server answers `server/discover`, or `initialize` if it is older, with a revision that we speak.",
    "2026-07-28/basic/versioning",
    needs_agreement=False,
)
async def agreed(probe: Probe) -> str:
    fail_on(probe.disagreement)
    if not probe.client.is_modern:
        why = f", after server/discover gave {probe.discovery}" if probe.discovery else ""
        return f"initialize agreed on {probe.client.revision}{why}"
    return f"server/discover offers {', '.join(map(str, probe.greeting.result['supportedVersions']))}"


@check(
    "version.unsupported",
    "An unsupported version gets -32022 with `data.supported`, and HTTP 400. "
    "Before 2026-07-28, `initialize` offers another version, and the wrong header gets HTTP 400.",
    "2026-07-28/basic/versioning",
    needs_agreement=False,
)
async def unsupported(probe: Probe) -> str:
    if probe.disagreement and probe.greeting.meant_code != UNSUPPORTED_VERSION:
        raise Skipped(NO_AGREEMENT)
    if not probe.client.is_modern:
        return await _unsupported_in_handshake(probe)
    reply = await _under_unheard_of_version(probe, "tools/list", {})
    if not reply.is_error(UNSUPPORTED_VERSION, 400):
        stale = reply.code != reply.meant_code
        raise Failed(f"version {_UNHEARD_OF}: {reply}", *stale * ["that was the release candidate's code"])
    supported = sequence(reply.error_data.get("supported"))
    if not supported or not all(isinstance(version, str) for version in supported):
        raise Failed(f"version {_UNHEARD_OF}: -32022 without a list of versions in `data.supported`")
    return f"version {_UNHEARD_OF}: -32022, supported: {', '.join(supported)}"


async def _unsupported_in_handshake(probe: Probe) -> str:
    client = probe.client
    evidence = ""
    if client.is_http and client.revision >= _FIRST_WITH_HEADER:
        reply = await _under_unheard_of_version(probe, "tools/list", {})
        evidence = f"; in the header: HTTP {reply.status}"
        if reply.status != 400:
            raise Failed(f"{VERSION_HEADER}: {_UNHEARD_OF}: {reply}")
    reply = await client.greet(_UNHEARD_OF)
    await client.close()
    # The lifecycle page asks for another version in the result, and also shows an error that lists them.
    offered = reply.result.get("protocolVersion") or reply.error_data.get("supported")
    if not offered or offered == _UNHEARD_OF:
        raise Failed(f"initialize with {_UNHEARD_OF}: {'accepted' if offered else reply}")
    return f"initialize with {_UNHEARD_OF}: offered {offered}{evidence}"


@check("version.no_work", "A call that is refused for its version has no effect.", "2026-07-28/basic/versioning")
async def no_work(probe: Probe) -> str:
    if not probe.client.is_http:
        probe.require_modern()
    effect = probe.plan.effect
    counter = probe.plan.counter
    if not effect or not counter:
        raise Skipped("name an [effect] and a [counter] in --plan")
    await listings(probe)
    before = await probe.count(counter)
    reply = await _under_unheard_of_version(probe, "tools/call", params_of(effect.fresh()))
    if not reply.refused:
        raise Skipped(f"the call was not refused: {reply}")
    after = await probe.count(counter)
    if after != before:
        raise Failed(f"{effect.tool} was refused, yet the counter went from {before:g} to {after:g}")
    return f"{effect.tool} was refused, and the counter stayed at {before:g}"


async def _under_unheard_of_version(probe: Probe, method: str, params: Json) -> Reply:
    meta = {MCP + "protocolVersion": _UNHEARD_OF} if probe.client.is_modern else {}
    return await probe.client.request(method, params, meta=meta, headers={VERSION_HEADER: _UNHEARD_OF})
