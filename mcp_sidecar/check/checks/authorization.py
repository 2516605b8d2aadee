"""Authorization: what a client needs in order to log in. Metadata is fetched without credentials."""

import dataclasses
import re

import aiohttp
from yarl import URL

from mcp_sidecar.check.checks.definition import check
from mcp_sidecar.check.http_channel import lost_to, read_reply
from mcp_sidecar.check.probe import Probe, once
from mcp_sidecar.check.replies import Json, Reply, sequence
from mcp_sidecar.check.results import Failed, Skipped, fail_on
from mcp_sidecar.net.host_guard import is_loopback

_PAGE = "2026-07-28/basic/authorization/index"
_DISCOVERY_PAGE = "2026-07-28/basic/authorization/authorization-server-discovery"
_METADATA_IN_CHALLENGE = re.compile(r'\bresource_metadata\s*=\s*"?([^",\s]+)', re.IGNORECASE)
_MAX_ISSUERS = 5


async def _list_with(probe: Probe, token: str | None) -> Reply:
    stranger = probe.client_with(token, other_headers=False)  # any of them may be a credential
    try:
        return await stranger.request("tools/list")
    finally:
        await stranger.close()


@once
async def _challenge(probe: Probe) -> Reply:
    return await _list_with(probe, None)


@check("authorization.invalid_token", "An invalid token gets HTTP 401.", _PAGE, needs_agreement=False)
async def invalid_token(probe: Probe) -> str:
    if (await _challenge(probe)).status not in (401, 403):
        raise Skipped("the server asks for no token")
    reply = await _list_with(probe, "mcp-sidecar-check-invalid")
    if reply.status != 401:
        raise Failed(f"a made-up token gets {reply}")
    return "a made-up token gets HTTP 401"


@once
async def _resource_metadata(probe: Probe) -> tuple[Json, list[str]]:
    named = _METADATA_IN_CHALLENGE.search((await _challenge(probe)).headers.get("www-authenticate", ""))
    url = URL(probe.require_http().url)
    root = f"{url.origin()}/.well-known/oauth-protected-resource"
    return await _first_document(probe, [named[1]] if named else [root + url.raw_path.rstrip("/"), root])


@check(
    "authorization.metadata",
    "A protected server publishes RFC 9728 metadata that names its own URL and an authorization server.",
    _DISCOVERY_PAGE,
    needs_agreement=False,
)
async def metadata(probe: Probe) -> str:
    document, attempts = await _resource_metadata(probe)
    if not document:
        if (await _challenge(probe)).status in (401, 403):
            raise Failed(*attempts)
        raise Skipped("the server asks for no token")
    ours = URL(probe.require_http().url).with_query(None)
    named = document.get("resource")
    faults = [] if _issuers(document) else ["`authorization_servers` names none"]
    if not _covers(_parse(str(named)), ours):
        faults.append(f"`resource` is {named}, but clients use {ours}")
    fail_on(faults)
    return f"{attempts[-1]} names {named} and {', '.join(_issuers(document))}"


@once
async def _issuer_metadata(probe: Probe) -> dict[str, tuple[Json, list[str]]]:
    found = {}
    for issuer in _issuers((await _resource_metadata(probe))[0]):
        url = _parse(issuer)
        origin, path = (url.origin(), url.raw_path.rstrip("/")) if url else (issuer, "")
        places = [
            f"{origin}/.well-known/{name}{path}" for name in ("oauth-authorization-server", "openid-configuration")
        ]
        found[issuer] = await _first_document(probe, [*places, f"{origin}{path}/.well-known/openid-configuration"])
    return found


@check(
    "authorization.issuer",
    "Each authorization server publishes metadata whose `issuer` is identical to the name it was found under.",
    _DISCOVERY_PAGE,
    needs_agreement=False,
)
async def issuer(probe: Probe) -> str:
    found = await _issuer_metadata(probe)
    faults = []
    if not found:
        raise Skipped("no authorization server is named")
    for name, (document, attempts) in found.items():
        if not document:
            faults += attempts
        elif document.get("issuer") != name:
            faults.append(f"{name} calls itself {document.get('issuer')}")
    fail_on(faults)
    return f"identical for {', '.join(found)}"


@check(
    "authorization.iss",
    "Each authorization server sets `authorization_response_iss_parameter_supported` (RFC 9207).",
    _PAGE,
    needs_agreement=False,
)
async def iss(probe: Probe) -> str:
    found = {name: document for name, (document, _) in (await _issuer_metadata(probe)).items() if document}
    if not found:
        raise Skipped("no authorization server's metadata was found")
    flag = "authorization_response_iss_parameter_supported"
    fail_on([f"{name} does not advertise `iss`" for name, document in found.items() if document.get(flag) is not True])
    return f"advertised by {', '.join(found)}"


def _issuers(document: Json) -> list[str]:
    return [name for name in sequence(document.get("authorization_servers")) if isinstance(name, str)][:_MAX_ISSUERS]


def _parse(text: str) -> URL | None:
    try:
        url = URL(text)
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except ValueError:
        return None


def _covers(resource: URL | None, endpoint: URL) -> bool:
    """A resource may be the endpoint or a path above it, such as the bare origin."""
    if resource is None or _site(resource) != _site(endpoint):
        return False
    return f"{endpoint.path.rstrip('/')}/".startswith(f"{resource.path.rstrip('/')}/")


def _site(url: URL) -> tuple[object, ...]:
    return url.scheme, url.host, url.port


def may_fetch(url: URL, endpoint: URL) -> bool:
    """The server chooses these URLs, so it must not be able to point us at plain HTTP on our own network."""
    if is_loopback(url.host or ""):
        return is_loopback(endpoint.host or "")
    return url.scheme == "https" or _site(url) == _site(endpoint)


async def _first_document(probe: Probe, places: list[str]) -> tuple[Json, list[str]]:
    """The first JSON object at one of these places, and what each attempt came to."""
    attempts = []
    for place in dict.fromkeys(places):
        reply = await _fetch(probe, _parse(place))
        if reply.status == 200 and reply.message:
            return reply.message, [place]
        attempts.append(f"{place}: {reply.lost or f'HTTP {reply.status}, no metadata'}")
    return {}, attempts


async def _fetch(probe: Probe, url: URL | None) -> Reply:
    ours = URL(probe.require_http().url)
    if url is None or not may_fetch(url, ours):
        return Reply(lost="not fetched, since it is not an https URL beyond this machine")
    socket = probe.require_http().socket if _site(url) == _site(ours) else None
    try:
        async with (
            dataclasses.replace(probe.require_http(), headers={}, socket=socket).session() as session,
            session.get(url, allow_redirects=False, timeout=aiohttp.ClientTimeout(probe.options.timeout)) as response,
        ):
            return await read_reply(response)
    except aiohttp.ClientError as error:
        return lost_to(error)
    except TimeoutError:
        return Reply(lost=f"no answer within {probe.options.timeout:g} s")
