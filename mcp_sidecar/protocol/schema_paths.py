"""Places in a JSON Schema, and the paths by which a violation names a place in a value."""

import re
from typing import Any
from urllib.parse import unquote

ROOT = "$"
MAX_PATH = 200
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,39}")


def resolve(root: Any, reference: Any) -> Any:
    """What a `#/…` reference names. Raises LookupError for any other: nothing is ever fetched."""
    if not isinstance(reference, str) or reference.partition("/")[0] != "#":
        raise LookupError(reference)
    for token in unquote(reference).split("/")[1:]:
        if isinstance(root, list) and token.isdecimal():
            root = root[int(token[:9])]
        elif isinstance(root, dict):
            root = root[token.replace("~1", "/").replace("~0", "~")]
        else:
            raise LookupError(reference)
    return root


def child_path(path: str, name: str) -> str:
    return path + name if not path or name == "[]" else f"{path}.{name}"


def stray_path(path: str, name: str) -> str:
    """The path of a key that the schema does not declare. Only at the top is it a name, and not data."""
    return child_path(path, name if not path and _IDENTIFIER.fullmatch(name) else "*")
