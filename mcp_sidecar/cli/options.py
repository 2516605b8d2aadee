"""Turns the declarations in `settings` into options: a flag wins over a variable, and that over the TOML file."""

import dataclasses
import difflib
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import HUB_ONLY, Declaration, Settings

DECLARATIONS: dict[str, Declaration] = {f.name: f.metadata["declaration"] for f in dataclasses.fields(Settings)}
SIDECAR_SETTINGS = tuple(name for name in DECLARATIONS if name not in HUB_ONLY)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable_of(name: str) -> str:
    return "MCP_SIDECAR_" + name.upper()


def with_settings(
    *names: str, without_flags: tuple[str, ...] = (), helps: Mapping[str, str] | None = None, **defaults: str
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command the named settings (a sidecar's, if none is named) as one `settings` argument.

    Those in `without_flags` come only from a variable or the file, because the command has its own flag of that name.
    `helps` describes those that mean something else to this command.
    """
    chosen = names or SIDECAR_SETTINGS

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def invoke(config: Path | None, **options: Any) -> Any:
            _warn_of_misspelt_variables()
            from_file = _read_config(config) if config else {}
            given = {name: _resolve(name, options.pop(name, None), from_file, defaults) for name in chosen}
            return command(settings=Settings(**given), **options)

        for name in reversed([name for name in chosen if name not in without_flags]):
            declared = DECLARATIONS[name]
            default = defaults.get(name, declared.default)
            meaning = (helps or {}).get(name, declared.help)
            note = "  [repeatable]" if declared.repeatable else f"  [default: {default}]" if default else ""
            click.option(
                flag_of(name), name, metavar=declared.metavar, multiple=declared.repeatable, help=meaning + note
            )(invoke)
        return click.option(
            "--config", type=click.Path(path_type=Path), envvar=variable_of("config"), help="A TOML file of settings."
        )(invoke)

    return decorate


def _warn_of_misspelt_variables() -> None:
    """Only near misses, and no error: Kubernetes sets MCP_SIDECAR_PORT and the like for a Service of our name."""
    names = [*DECLARATIONS, "config"]
    for variable in os.environ:
        name = variable.removeprefix(variable_of(""))
        if name == variable or variable in map(variable_of, names) or name.startswith("CHECK_"):
            continue
        if near := difflib.get_close_matches(name.lower(), names, 1, cutoff=0.8):
            message = f"mcp-sidecar: warning: {variable!r} is ignored; did you mean {variable_of(near[0])}?"
            click.echo(message, err=True)


def _read_config(path: Path) -> dict[str, tuple[str, list[str]]]:
    """By setting: where it was written, and its values as text."""
    from mcp_sidecar.settings.toml import read_toml  # most commands run without a file

    found = {}
    for key, value in read_toml(path).items():
        name = key.lower().replace("-", "_")
        if name not in DECLARATIONS:
            near = difflib.get_close_matches(name, DECLARATIONS, 1)
            remedy = f"did you mean {near[0]}?" if near else "see `mcp-sidecar run --help`"
            raise UsageError(f"{path}: there is no setting {key!r}; {remedy}")
        if isinstance(value, list | dict) and not DECLARATIONS[name].repeatable:
            raise UsageError(f"{path}: {key} takes a single value, not a list or a table")
        if isinstance(value, dict):
            value = [f"{left}={right}" for left, rights in value.items() for right in _as_list(rights)]
        found[name] = (f"{key} in {path}", [str(item) for item in _as_list(value)])
    return found


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _resolve(
    name: str, flag: str | tuple[str, ...] | None, from_file: dict[str, tuple[str, list[str]]], defaults: dict[str, str]
) -> Any:
    declared = DECLARATIONS[name]
    default = defaults.get(name, declared.default)
    if flag == "":  # as from "$KEY" when that is unset; the default would be used unnoticed
        raise UsageError(f"{flag_of(name)} is empty: give it a value, or leave it out")
    if flag:
        source, texts = flag_of(name), [flag] if isinstance(flag, str) else list(flag)
    elif variable := os.environ.get(variable_of(name)):
        source, texts = variable_of(name), variable.split(declared.separator) if declared.repeatable else [variable]
    else:
        source, texts = from_file.get(name, ("the default", [default] if default else []))
    try:
        parsed = tuple(declared.parse(text) for text in texts if text.strip())
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from None
    if declared.repeatable:
        return parsed
    return parsed[0] if parsed else declared.parse(default) if default else None
