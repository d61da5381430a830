"""Help without Python's types. Typer would print <bool> beside each flag, and <str> beside each argument."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup


def _hide_types(parameters: list[Any]) -> None:
    for each in parameters:
        if isinstance(each, TyperArgument) or each.is_flag:
            vars(each)["display_type_rich"] = lambda ctx: None


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)
