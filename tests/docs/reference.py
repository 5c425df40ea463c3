"""Writes docs/reference.md from the commands and the settings: `make reference`."""

import inspect
from collections import defaultdict
from pathlib import Path

import typer

from cli.main import app
from runtime.settings import Settings

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"

_HEAD = """# Reference

`make reference` writes this page from the commands and the settings.

## Exit status

| Status | Meaning |
|---|---|
| 0 | Done |
| 1 | Failed, or a check found damage |
| 2 | Wrong usage, or refused before any change |
| 3 | Done, except for unreadable bundles (with `--strict`, also rejected rows) |
| 130 | Interrupted |

With `--json`, standard output holds one object and all else goes to standard error. `run`,
`coalesce`, `smt` and `prune` print the [run record](reports.md), and `verify` adds `ok`, `problems`
and `repaired` to it. A command that fails early prints `status` and `error`. Sizes are bytes, and
times are seconds or UTC.

## Settings

A setting comes from its flag, else from `INGEST_<NAME>`, else from `ingest.toml` in the current
folder (or the file in `INGEST_CONFIG`). Paths in the file are relative to it, but the mount point
and key file in `[storage]` must be absolute. A time is `2025-01-31`, `2025-01-31T12:00:00Z`, Unix
seconds or `now`, by default in UTC. A size is `512MB`, `4GiB` or, as in my.cnf, `4G`.
"""


def _row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def _commands(command, words):
    if not hasattr(command, "commands"):
        yield " ".join(words), command
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, [*words, name])


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        return f"`{parameter.metavar or parameter.name.upper()}`"
    value = parameter.metavar or "VALUE"
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"`{names}`" if parameter.is_flag else f"`{names} {value}`"


def _name(parameter):
    is_argument = parameter.param_type_name == "argument"
    return _spelling(parameter) if is_argument else f"`{parameter.opts[0]}`"


def _is_setting(parameter, shared):
    return (parameter.name, parameter.help) in shared and parameter.name in Settings.model_fields


def reference():
    lines = [_HEAD, _row("Setting", "Meaning"), "|---|---|"]
    lines += (_row(f"`{name}`", field.description) for name, field in Settings.model_fields.items())
    commands = dict(_commands(typer.main.get_command(app), ["ingest"]))
    shared = {(each.name, each.help) for each in commands["ingest run"].params}
    first_with = {}  # the command under which an option is explained
    for name, command in commands.items():
        lines += ["", f"## {name}", "", inspect.cleandoc(command.help)]
        options = [each for each in command.params if not getattr(each, "hidden", False)]
        common = [each for each in options if _is_setting(each, shared) or each.opts == ["--json"]]
        own, repeated = [], defaultdict(list)
        for each in (each for each in options if each not in common):
            first = first_with.setdefault((_spelling(each), each.help), name)
            (own if first == name else repeated[first]).append(each)
        if own:
            lines += ["", _row("Option", "Meaning"), "|---|---|"]
            lines += (_row(_spelling(each), each.help or "") for each in own)
        for first, same in repeated.items():
            link = f"[`{first}`](#{first.replace(' ', '-')})"
            lines += ["", f"As for {link}: {', '.join(map(_name, same))}."]
        if common:
            lines += ["", f"Also takes {', '.join(map(_name, common))}."]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
