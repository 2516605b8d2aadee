"""Kubernetes objects as plain data, and the few things that all of them share."""

import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from mcp_sidecar.inject import shapes
from mcp_sidecar.model.errors import UsageError

Data = dict[str, Any]
Shape = TypeVar("Shape")

# What `--undo` needs to know, kept on the object so that it also works on what `kubectl get` prints.
RECORD = "mcp-sidecar/undo"


@dataclass(eq=False)
class Resource:
    data: Data
    place: str
    added_after: list[Data] = field(default_factory=list)
    is_deleted: bool = False

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def kind(self) -> str:
        return str(self.data["kind"])

    @property
    def group(self) -> str:
        return str(self.data.get("apiVersion", "")).rpartition("/")[0]

    @property
    def name(self) -> str:
        return str(dig(self.data, "metadata", "name") or "")

    def metadata(self) -> shapes.Metadata:
        return self.read(shapes.Metadata, "metadata")

    def add_after(self, data: Data) -> "Resource":
        """A new object, which is written after this one in the same file."""
        self.added_after.append(data)
        return Resource(data, self.place)

    def shares_namespace(self, other: "Resource") -> bool:
        """An object that names no namespace may be applied to any."""
        return len({str(dig(each.data, "metadata", "namespace") or "") for each in (self, other)} - {""}) < 2

    def read(self, shape: type[Shape], *path: str) -> Shape:
        """The value at this path as `shape`, or an error that names the field that does not fit."""
        try:
            return msgspec.convert(dig(self.data, *path) or {}, shape)
        except msgspec.ValidationError as error:
            where = ".".join(path)
            problem = str(error).replace("`$", f"`{where}") if "`$" in str(error) else f"{error} - at `{where}`"
            raise UsageError(f"{self.place}: {self} is not valid: {problem}") from None

    def record(self, shape: type[Shape]) -> Shape | None:
        text = dig(self.data, "metadata", "annotations", RECORD)
        try:
            return None if text is None else msgspec.json.decode(str(text), type=shape)
        except msgspec.DecodeError:
            raise UsageError(f"{self.place}: the annotation {RECORD} of {self} is damaged: restore it") from None

    def keep_record(self, record: object) -> None:
        ensure(self.data, "metadata", "annotations")[RECORD] = json.dumps(msgspec.to_builtins(record))

    def drop_record(self) -> None:
        discard(self.data["metadata"], "annotations", RECORD)


def dig(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def ensure(data: Data, *path: str) -> Data:
    """The mapping at this path, made if need be."""
    for key in path:
        if not data.get(key):
            data[key] = {}
        data = data[key]
    return data


def discard(data: Data, *path: str) -> None:
    """Remove the value at this path, and the mappings that this leaves empty."""
    key, *rest = path
    if rest and isinstance(data.get(key), dict):
        discard(data[key], *rest)
    if not rest or data.get(key) == {}:
        data.pop(key, None)


def named(data: Data, key: str, name: str) -> Data | None:
    return next((item for item in data.get(key) or [] if item.get("name") == name), None)


def put_named(data: Data, key: str, item: Data) -> None:
    """Replace the item of the same name in the list `key`, or append this one."""
    items = data.get(key) or []
    replaced = [item if old.get("name") == item["name"] else old for old in items]
    data[key] = replaced if named(data, key, item["name"]) else [*items, item]


def discard_named(data: Data, key: str, name: str) -> None:
    data[key] = [item for item in data.get(key) or [] if item.get("name") != name]
    if not data[key]:
        del data[key]
