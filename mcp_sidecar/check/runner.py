"""Finds the revisions that a server speaks, and runs every check under each."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from mcp_sidecar.check.checks import CHECKS, DIMENSIONS
from mcp_sidecar.check.checks.baseline import current_contract
from mcp_sidecar.check.checks.definition import Check
from mcp_sidecar.check.client import Client
from mcp_sidecar.check.contract import Contract
from mcp_sidecar.check.http_channel import UNREACHABLE, UNTRUSTED, Endpoint
from mcp_sidecar.check.masking import Masker, secrets_in
from mcp_sidecar.check.probe import Options, Probe
from mcp_sidecar.check.replies import Reply, sequence
from mcp_sidecar.check.results import NO_AGREEMENT, Failed, Result, Skipped, Status
from mcp_sidecar.check.stdio_channel import ENDED
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.revisions import FIRST_STATELESS_REVISION, HANDSHAKE_REVISIONS, is_stateless
from mcp_sidecar.protocol.error_codes import HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION

_MODERN_ERRORS = (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)


@dataclass
class Run:
    results: list[Result] = field(default_factory=list)
    contracts: list[Contract | None] = field(default_factory=list)  # None where the lists could not be read whole

    def failed(self, prefix: str = "") -> bool:
        return any(result.status == "fail" and result.id.startswith(prefix) for result in self.results)


async def run_checks(options: Options) -> Run:
    secrets = secrets_in(options.target, options.restricted_token)
    run = Run()
    masker = Masker(secrets)
    try:
        async for probe in _probes(options, secrets):
            try:
                results = [await _judge(check, probe, masker) for check in CHECKS]
                run.results += sorted(results, key=lambda result: DIMENSIONS.index(result.dimension))
                run.contracts.append(None if probe.disagreement else await current_contract(probe))
            except Failed:
                run.contracts.append(None)
            finally:
                await probe.client.close()
    except UsageError as error:
        raise UsageError(masker.line(str(error))) from None
    return run


async def _judge(check: Check, probe: Probe, masker: Masker) -> Result:
    status: Status
    try:
        if check.id in probe.options.skip:
            raise Skipped("left out by --skip")
        if probe.disagreement and check.needs_agreement:
            raise Skipped(NO_AGREEMENT)
        status = "pass"
        evidence = (await check.run(probe),)
    except Failed as failure:
        status = "fail"
        evidence = failure.args
    except Skipped as reason:
        status = "skip"
        evidence = reason.args
        if check.id in probe.options.require and check.id not in probe.options.skip:
            status = "fail"
            evidence = (f"required, but skipped: {reason}",)
    return Result(check.id, probe.client.revision, status, masker.lines(evidence), check.rule, check.source)


async def _probes(options: Options, secrets: set[str]) -> AsyncIterator[Probe]:
    if options.revisions:
        for revision in dict.fromkeys(options.revisions):
            yield await _greeted(options, revision, secrets)
        return
    saved = [contract.revision for contract in options.baseline or ()]
    legacy = [revision for revision in saved if not is_stateless(revision)]
    modern = await _greeted(options, FIRST_STATELESS_REVISION, secrets)
    if not _may_be_legacy(modern.greeting):
        yield modern
        offered = sequence(modern.greeting.result.get("supportedVersions"))
        legacy = legacy or [revision for revision in HANDSHAKE_REVISIONS if revision in offered][:1]
    elif FIRST_STATELESS_REVISION in saved:
        yield modern  # its callers have been dropped
    else:
        await modern.client.close()
        exact = bool(legacy)
        fallback = await _greeted(options, legacy.pop(0) if exact else HANDSHAKE_REVISIONS[0], secrets, exact)
        if all((probe.greeting.lost or "").startswith(ENDED) for probe in (modern, fallback)):
            await fallback.client.close()
            raise UsageError(f"{fallback.greeting}; check the command after --")
        fallback.discovery = modern.greeting
        fallback.disagreement = fallback.disagreement and modern.disagreement + fallback.disagreement
        yield fallback
    for revision in legacy:
        yield await _greeted(options, revision, secrets)


def _may_be_legacy(reply: Reply) -> bool:
    """A modern rejection, even under the release candidate's code, never leads to `initialize`."""
    if reply.ok:
        offered = sequence(reply.result.get("supportedVersions"))
        return not any(isinstance(revision, str) and is_stateless(revision) for revision in offered)
    return reply.meant_code not in _MODERN_ERRORS and reply.status not in (401, 403)


async def _greeted(options: Options, revision: str, secrets: set[str], exact: bool = True) -> Probe:
    """Unless `exact`, any revision that `initialize` offers and we speak will do."""
    client = Client(options.target, revision, options.timeout, secrets)
    try:
        reply = await client.greet()
        if isinstance(options.target, Endpoint):
            _raise_unless_reached(options.target.url.partition("?")[0], reply)
    except BaseException:
        await client.close()
        raise
    return Probe(options, client, reply, _disagreement(client, reply, revision if exact else client.revision))


def _raise_unless_reached(url: str, reply: Reply) -> None:
    if (reply.lost or "").startswith(UNTRUSTED):
        raise UsageError(f"{url}: {reply}; if it has a private CA, give --ca")
    if (reply.lost or "").startswith(UNREACHABLE) or reply.status in (502, 503, 504):
        raise UsageError(f"{url}: {reply}; is the server running there?")
    if reply.status == 429:
        raise UsageError(f"{url}: {reply}; try again later")
    if reply.status in range(300, 400):
        raise UsageError(f"{url} redirects to {reply.headers.get('location')}; give that URL if you trust it")


def _disagreement(client: Client, reply: Reply, wanted: str) -> tuple[str, ...]:
    method = "server/discover" if client.is_modern else "initialize"
    offered = sequence(reply.result.get("supportedVersions")) or [reply.result.get("protocolVersion")]
    if reply.ok:
        return () if wanted in offered else (f"{method} offers {', '.join(map(str, offered))}, not {wanted}",)
    hints = []
    if reply.status == 401:
        hints.append("give a valid token with --token")
    elif reply.meant_code == UNSUPPORTED_VERSION:
        supported = ", ".join(map(str, sequence(reply.error_data.get("supported")))) or "nothing that it names"
        hints.append(f"the server supports {supported}; `initialize` is sent only if --protocol asks for it")
    elif reply.status in (404, 405) and not client.is_modern:
        hints.append("is this the path of the MCP endpoint? The HTTP+SSE transport of 2024-11-05 is not checked")
    return (f"{method}: {reply}", *hints)
