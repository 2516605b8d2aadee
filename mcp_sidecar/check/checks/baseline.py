"""Contract: the release gate."""

from mcp_sidecar.check.checks.definition import check
from mcp_sidecar.check.contract import Contract, contract_of, differences
from mcp_sidecar.check.masking import without_secrets
from mcp_sidecar.check.probe import Probe, listings
from mcp_sidecar.check.results import Failed, Skipped, fail_on
from mcp_sidecar.model.revisions import is_stateless
from mcp_sidecar.protocol.error_codes import METHOD_NOT_FOUND


async def current_contract(probe: Probe) -> Contract:
    """Raises Failed unless the lists are whole: half of one would hide what is removed later."""
    try:
        found = await listings(probe)
    except Skipped as reason:
        raise Failed(*reason.args) from None
    for listing in found.values():
        page = listing.first_page
        unread = listing.capability in probe.capabilities and not page.ok and page.code != METHOD_NOT_FOUND
        if listing.cut_short or unread:
            raise Failed(listing.cut_short or f"{listing.method} gives {page}")
    contract = contract_of(probe.client.revision, probe.capabilities, found)
    contract.tools = without_secrets(contract.tools, probe.client.secrets)
    contract.prompts = without_secrets(contract.prompts, probe.client.secrets)
    return contract


@check("contract.baseline", "Nothing that callers of the saved contract rely on is gone or narrower.", "mcp-sidecar")
async def unbroken(probe: Probe) -> str:
    saved = probe.options.baseline
    if saved is None:
        raise Skipped("give --baseline, a file written by --save")
    now = await current_contract(probe)
    same_era = [each for each in saved if is_stateless(each.revision) == probe.client.is_modern]
    before = next((each for each in same_era if each.revision == now.revision), same_era[0] if same_era else None)
    if before is None:
        raise Skipped(f"the baseline has no contract for {now.revision}; write it again with --save")
    found = list(differences(before, now))
    fail_on([text for breaking, text in found if breaking])
    return f"compatible: {'; '.join(text for _, text in found)}" if found else "unchanged"
