"""`mcp-sidecar trace`."""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

import click
import msgspec

from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.cli.reading import SOURCE_SETTINGS, counted, from_option, local_time, note, open_trail, print_json
from mcp_sidecar.export.terminal import duration, printable
from mcp_sidecar.model.event import Event
from mcp_sidecar.query.story import Entry, Story, find_story
from mcp_sidecar.settings import Settings

_COLOURS = {"success": "green", "tool_error": "red", "unavailable": "red", "unknown": "red"}
# Of entries. A loop may go round eight calls, and some clients connect and list the tools anew for each.
_LONGEST_CYCLE = 16
_MIN_REPEATS_TO_FOLD = 3
_ALIKE_IN = ("server", "method", "tool", "subject", "client", "arguments_ref", "reason", "error_ref")
_IDS = ("trace_id", "call_id", "request_id", "run_id", "task_ref", "session_ref")


@click.command()
@click.argument("id_", metavar="ID")
@from_option
@click.option("--limit", type=click.IntRange(1), default=5000, show_default=True, help="Matching events to start from.")
@json_option
@with_settings(*SOURCE_SETTINGS)
def trace(settings: Settings, id_: str, origins: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Show the whole chain of an id.

    ID is a trace id, a traceparent, or a call, request, run, task or session id. Exits 1 if nothing has it.
    """
    with open_trail(settings, origins) as trail:
        story = find_story(trail, id_, limit)
    if story is None:
        note(f"No event has that id in {'these sources' if origins else settings.state_dir}.")
        raise SystemExit(1)
    if as_json:
        print_json(story)
    else:
        click.echo("\n".join(_tree(story)))


def _tree(story: Story) -> Iterator[str]:
    start, end = story.entries[0].start, max(entry.end for entry in story.entries)
    calls = sum("call_id" in entry.facts for entry in story.entries)
    size = f"{counted(calls, 'call')}, {counted(sum(len(entry.events) for entry in story.entries), 'event')}"
    title = click.style(printable(f"{story.field} {story.id}"), bold=True)
    yield f"{title}  {local_time(start)}  {size}  {_since(start, end)}"
    for entry, repeats in (shown := list(_without_repeats(story.entries))):
        branch, stem = ("└─ ", "   ") if entry is shown[-1][0] else ("├─ ", "│  ")
        yield branch + _headline(entry, start)
        if "call_id" not in entry.facts and not entry.gaps and len(entry.events) == 1 and not repeats:
            continue
        for label, text in _facts(entry.facts) if "call_id" in entry.facts else ():
            yield f"{stem}│  {click.style(f'{label:<10}', dim=True)} {printable(text)}"
        steps = [*_steps(entry, start), *(click.style(f"gap: {gap}", fg="yellow") for gap in entry.gaps)]
        if repeats:
            kind = "call" if "call_id" in entry.facts else "request"
            again = f"the same {kind} ended the same way {counted(len(repeats), 'more time')}"
            steps.append(click.style(f"{again}, until +{_since(start, repeats[-1].end)}", fg="yellow"))
        for number, step in enumerate(steps, start=1):
            yield f"{stem}{'└─' if number == len(steps) else '├─'} {step}"
    if story.truncated:
        yield click.style("Only the latest events are shown: raise --limit for more.", fg="yellow")
    if gaps := sum(bool(entry.gaps) for entry in story.entries):
        yield click.style(f"The chain has a gap in {counted(gaps, 'call')}.", fg="yellow")


def _without_repeats(entries: list[Entry]) -> Iterator[tuple[Entry, list[Entry]]]:
    """Each entry, with the later ones that repeat it while the run does nothing new. A loop may go round several."""
    stretch: list[Entry] = []
    alike: dict[object, list[Entry]] = {}
    is_looping = False

    def shown() -> list[tuple[Entry, list[Entry]]]:
        if is_looping:
            return [(first, repeats) for first, *repeats in alike.values()]
        return [(each, []) for each in stretch]

    for entry in entries:
        likeness = _likeness(entry)
        if likeness not in alike and (is_looping or len(alike) >= _LONGEST_CYCLE):
            yield from shown()
            stretch = []
            alike = {}
            is_looping = False
        stretch.append(entry)
        alike.setdefault(likeness, []).append(entry)
        is_looping |= "call_id" in entry.facts and len(alike[likeness]) > _MIN_REPEATS_TO_FOLD
    yield from shown()


def _likeness(entry: Entry) -> object:
    """Equal for entries that repeat each other. Only a call has a hash of its arguments to tell by."""
    facts = entry.facts
    has_target = "call_id" in facts or "resource" in facts or "prompt" in facts
    can_repeat = "arguments_ref" in facts or not has_target
    if not can_repeat or entry.gaps or "reason" not in facts:
        return id(entry)
    return tuple(facts.get(name) for name in _ALIKE_IN)


def _since(start: datetime, moment: datetime) -> str:
    return duration((moment - start).total_seconds() * 1000)


def _headline(entry: Entry, start: datetime) -> str:
    facts, first = entry.facts, entry.events[0]
    if "call_id" not in facts:
        return f"+{_since(start, entry.start)}  {printable(_describe(first))}"
    verdict = _verdict(facts.get("outcome", entry.state), facts.get("reason"))
    parts = [
        click.style(printable(facts.get("tool") or facts.get("method") or "call"), bold=True),
        click.style(printable(verdict), fg=_COLOURS.get(facts.get("outcome", ""), "yellow")),
    ]
    if "duration_ms" in facts:
        split = [
            f"{name} {duration(facts[key])}"
            for name, key in (("server", "server_ms"), ("waiting", "wait_ms"))
            if facts.get(key)
        ]
        parts.append(duration(facts["duration_ms"]) + (f" ({', '.join(split)})" if facts.get("wait_ms") else ""))
    return "  ".join(parts)


def _verdict(outcome: str, reason: str | None) -> str:
    return f"{outcome} ({reason})" if reason and outcome != "success" else outcome


def _facts(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    def labelled(*names: str) -> str:
        shown = ((name, facts[name]) for name in names if name in facts)
        return "  ".join(f"{name}={','.join(v) if isinstance(v, tuple | list) else v}" for name, v in shown)

    def as_json(name: str) -> str:
        return msgspec.json.encode(facts[name]).decode() if name in facts else ""

    rows = {
        "who": labelled("subject", "tenant", "scopes", "identity"),
        "client": labelled("client", "client_version", "protocol_version", "transport"),
        "server": labelled("server", "release", "server_version", "decision", "http_status", "rpc_code", "inferred"),
        "ids": labelled(*_IDS),
        "arguments": as_json("arguments"),
        "values": as_json("argument_values"),
        "violations": ", ".join(f"{each['path']}: {each['keyword']}" for each in facts.get("violations", ())),
        "error": facts.get("error_text") or facts.get("error_summary", ""),
        "verdict": labelled("evidence", "error_ref", "unread"),
        "result": as_json("result"),
    }
    return ((label, text) for label, text in rows.items() if text)


def _steps(entry: Entry, start: datetime) -> Iterator[str]:
    """A run of polls that all went the same way is one line."""
    for _, run in groupby(
        entry.events[0 if "call_id" in entry.facts else 1 :],
        lambda e: (e.method, e.outcome) if e.event == "request.finished" else id(e),
    ):
        first, *repeats = run
        again = f"  and {len(repeats)} more, until +{_since(start, repeats[-1].time)}" if repeats else ""
        yield f"{'+' + _since(start, first.time):>10}  {printable(_describe(first))}{again}"


def _describe(event: Event) -> str:
    is_request = event.event == "request.finished"
    parts = (
        event.event,
        event.method if is_request else None,
        event.prompt or event.resource or (None if event.call_id else event.tool),
        ", ".join(event.input_methods or ()),
        _verdict(event.outcome, event.reason) if event.outcome else event.status or event.kind,
        duration(event.duration_ms) if is_request and event.duration_ms is not None else None,
        event.detail,
        f"in trace {event.exchange_trace_id}" if event.exchange_trace_id else None,
    )
    return "  ".join(filter(None, parts))
