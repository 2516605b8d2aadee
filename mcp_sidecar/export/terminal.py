"""Events as text for people."""

from mcp_sidecar.model.event import Event


def printable(text: str) -> str:
    """Text from traffic, with escapes in place of whatever a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.1f} ms"
    if milliseconds < 120_000:
        return f"{milliseconds / 1000:.1f} s"
    if milliseconds < 7_200_000:
        return f"{milliseconds / 60_000:.0f} min"
    return f"{milliseconds / 3_600_000:,.1f} h"


def columns(event: Event, with_server: bool = False) -> str:
    """One event on one line, in local time."""
    subject = event.tool or event.prompt or event.resource or event.method or ""
    if event.event == "request.finished" and subject != event.method:
        subject = f"{event.method} {subject}"
    verdict = event.outcome or event.status or event.kind or ""
    if event.reason and event.outcome != "success":
        verdict += f" ({event.reason})"
    took = "" if event.duration_ms is None else duration(event.duration_ms)
    who = "/".join(filter(None, (event.tenant, event.subject))) or event.client or ""
    when = f"{event.time.astimezone():%H:%M:%S.%f}"[:-3]
    chain = event.call_id or event.trace_id or ""  # `trace` takes either, and the call id is shorter
    server = f"{event.server:<12}  " if with_server else ""
    line = f"{when}  {server}{event.event:<19} {subject:<22} {verdict:<33} {took:>8}  {chain:<16}  {who}"
    return printable(line.rstrip())
