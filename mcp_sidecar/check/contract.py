"""What a server offers its callers, as `--save` writes it and `--baseline` compares it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from mcp_sidecar.check.listings import Listing
from mcp_sidecar.check.replies import Json, mapping, sequence
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import Change
from mcp_sidecar.model.revisions import REVISIONS
from mcp_sidecar.protocol.definitions import compare_definitions
from mcp_sidecar.protocol.peers import capability_names

_FORMAT = 1


class Contract(Struct, forbid_unknown_fields=True):
    """Listed resources are left out: they are data, and come and go."""

    revision: str
    capabilities: tuple[str, ...]
    tools: dict[str, Json]
    prompts: dict[str, Json]
    resource_templates: tuple[str, ...]


class _File(Struct):
    format: int
    contracts: tuple[Contract, ...]


def contract_of(revision: str, capabilities: Json, listings: dict[str, Listing]) -> Contract:
    return Contract(
        revision,
        capability_names(msgspec.Raw(json.dumps(capabilities).encode())) or (),
        listings["tools"].by_name,
        listings["prompts"].by_name,
        tuple(sorted(listings["resourceTemplates"].names)),
    )


def differences(before: Contract, after: Contract) -> Iterator[tuple[bool, str]]:
    """Each with whether it breaks callers."""
    if after.revision != before.revision:
        yield after.revision < before.revision, f"the revision went from {before.revision} to {after.revision}"
    for noun, old, new in (
        ("capability", before.capabilities, after.capabilities),
        ("tool", before.tools, after.tools),
        ("prompt", before.prompts, after.prompts),
        ("resource template", before.resource_templates, after.resource_templates),
    ):
        yield from ((True, f"{noun} {name} is gone") for name in old if name not in new)
        yield from ((False, f"{noun} {name} is new") for name in new if name not in old)
    for name in sorted(before.tools.keys() & after.tools.keys()):
        for change in compare_definitions(before.tools[name], after.tools[name]):
            yield change.breaking, f"tool {name}: {_describe(change)}"
    for name in sorted(before.prompts.keys() & after.prompts.keys()):
        for change in compare_definitions(_as_tool(before.prompts[name]), _as_tool(after.prompts[name])):
            yield change.breaking, f"prompt {name}: {_describe(change)}"


def _as_tool(prompt: Json) -> Json:
    arguments = {str(each.get("name")): each for each in map(mapping, sequence(prompt.get("arguments")))}
    required = sorted(name for name, argument in arguments.items() if argument.get("required"))
    return {"inputSchema": {"properties": {name: {} for name in arguments}, "required": required}}


def _describe(change: Change) -> str:
    shown = change.breaking and (change.before or change.after)
    sides = f" ({change.before or 'none'} -> {change.after or 'none'})" if shown else ""
    return f"`{change.path}` {change.kind.replace('_', ' ')}{sides}"


def contracts_text(contracts: Sequence[Contract]) -> str:
    document = {"format": _FORMAT, "contracts": [msgspec.structs.asdict(contract) for contract in contracts]}
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def read_contracts(path: Path) -> tuple[Contract, ...]:
    remedy = "write one with --save"
    try:
        saved = msgspec.convert(json.loads(path.read_bytes()), _File)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; {remedy}") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is not a baseline ({error}); {remedy}") from None
    if saved.format != _FORMAT or not saved.contracts:
        raise UsageError(f"{path} holds no contract that this version can read; {remedy}")
    for contract in saved.contracts:
        if contract.revision not in REVISIONS:
            raise UsageError(f"{path}: {contract.revision} is not a revision that this version speaks; {remedy}")
    return saved.contracts
