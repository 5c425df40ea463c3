"""Loading a command only when it is asked for, so that no command pays for the others."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup


class _PlainSwitches:
    """Typer's help gives each switch the type <bool>, as if it took a value. Ours does not."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class _Command(_PlainSwitches, TyperCommand):
    pass


class _Group(_PlainSwitches, TyperGroup):
    pass


@cache
def _load(name: str, panel: str, place: str) -> Any:
    module, attribute = place.split(".")
    found = getattr(import_module(f"cli.{module}"), attribute)
    holder = typer.Typer(rich_markup_mode="markdown", pretty_exceptions_enable=False)
    if isinstance(found, typer.Typer):
        for command in found.registered_commands:
            command.cls = _Command
        holder.add_typer(found, name=name, cls=_Group, rich_help_panel=panel)
    else:
        holder.command(name, cls=_Command, rich_help_panel=panel)(found)
    return typer.main.get_group(holder).commands[name]


class _Commands(Mapping[str, Any]):
    def __init__(self, panels: Mapping[str, Mapping[str, str]]) -> None:
        self._places = {
            name: (panel, place) for panel, of in panels.items() for name, place in of.items()
        }

    def __getitem__(self, name: str) -> Any:
        return _load(name, *self._places[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def group_of(panels: Mapping[str, Mapping[str, str]]) -> type[TyperGroup]:
    """`panels` has the help's headings, each with its commands and their places in `cli`."""

    class Group(_Group):
        def __init__(self, **options: Any) -> None:
            options["commands"] = _Commands(panels)
            super().__init__(**options)

    return Group
