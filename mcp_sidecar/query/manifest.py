"""The file beside an export that says what it holds."""

from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from mcp_sidecar.store.coverage import Summary
from mcp_sidecar.store.source import Filter
from mcp_sidecar.store.verify import Problem

MANIFEST_SUFFIX = ".manifest.json"


class Shortfall(Struct):
    """A source that does not reach back as far as the export was asked to."""

    source: str
    starts_at: datetime | None  # None if it holds nothing
    expired: bool  # retention is known to have removed older records


class Manifest(Summary):
    format: str
    filter: Filter
    damaged: int
    shortfalls: list[Shortfall]


def manifest_path(export: Path) -> Path:
    return export.with_name(export.name + MANIFEST_SUFFIX)


def compare_with_manifest(export: Path, found: Summary) -> list[Problem]:
    """How an export differs from what its manifest lists. It need not have one."""
    path = manifest_path(export)
    try:
        listed = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Summary)
    except FileNotFoundError:
        return []
    except (OSError, ValueError) as error:
        return [Problem("unreadable", f"the manifest cannot be read: {error}", where=str(path))]
    expected = {part.instance: (part.records, part.first_seq, part.last_seq) for part in listed.instances}
    actual = {part.instance: (part.records, part.first_seq, part.last_seq) for part in found.instances}
    problems = []
    for instance in expected | actual:
        should = expected.get(instance, (0, 0, 0))
        has = actual.get(instance, (0, 0, 0))
        if should != has:
            message = f"the manifest lists {_records(*should)}, and the export has {_records(*has)}"
            problems.append(
                Problem("inserted" if has[0] > should[0] else "removed", message, instance, where=str(path))
            )
    if not problems and listed.records != found.records:
        message = f"the manifest lists {listed.records:,} records in all, and the export has {found.records:,}"
        problems.append(Problem("altered", message, where=str(path)))
    return problems


def _records(count: int, first_seq: int, last_seq: int) -> str:
    return f"{count:,} from seq {first_seq} to {last_seq}" if count else "none"
