"""The TOML file that names the calls which `check` may make besides those to read-only tools."""

import secrets
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings.toml import read_toml


class Call(Struct, forbid_unknown_fields=True, kw_only=True):
    tool: str
    arguments: dict[str, Any] = {}
    answer: dict[str, Any] | None = None  # for a question from the server; without one we decline


class Sample(Call):
    try_bad_arguments: bool = False


class Slow(Call):
    seconds: Annotated[float, Meta(gt=0, le=600)]


class Counter(Call):
    field: str | None = None


class Effect(Call):
    idempotency_argument: str | None = None

    def fresh(self) -> Call:
        """The call under a key that the server has not seen."""
        key = {self.idempotency_argument: f"check-{secrets.token_hex(8)}"} if self.idempotency_argument else {}
        return Call(tool=self.tool, arguments=self.arguments | key, answer=self.answer)


class Plan(Struct, forbid_unknown_fields=True):
    call: list[Sample] = []
    never_call: list[str] = []
    hidden: list[str] = []
    restart: str | bool = False
    denied: Call | None = None
    unavailable: Call | None = None
    unknown_outcome: Call | None = None
    task: Call | None = None
    slow: Slow | None = None
    effect: Effect | None = None
    counter: Counter | None = None

    @property
    def special_calls(self) -> list[Call]:
        calls = (self.denied, self.unavailable, self.unknown_outcome, self.task, self.slow, self.effect, self.counter)
        return [call for call in calls if call]


def read_plan(path: Path) -> Plan:
    document = msgspec.to_builtins(read_toml(path))  # JSON has no dates, so they become ISO text
    if isinstance(document.get("call"), dict):
        document["call"] = [document["call"]]
    try:
        plan = msgspec.convert(document, Plan)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").replace("Object contains unknown field", "there is no key")
        raise UsageError(f"{path}: {problem}; see docs/check.md for the keys") from None
    for call in (*plan.call, *plan.special_calls):
        if call.tool in plan.never_call:
            raise UsageError(f"{path}: {call.tool} is both called and in never_call; remove one of the two")
    return plan
