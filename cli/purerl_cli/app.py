"""The commands. None imports the library before it runs, so `--help` answers at once."""

import gc
import os
from collections.abc import Callable
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from purerl_cli import logs, policies, studies, training


def _hide_types(parameters: list[Any]) -> None:
    """Typer would print <bool> beside each flag, and <str> beside each argument."""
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


app = Typer(
    cls=Group,
    help="Reinforcement learning in plain NumPy. Start with: purerl run --env CartPole-v1",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "run": training.run,
    "presets": training.presets,
    "check": training.check,
    "eval": policies.evaluate,
    "resume": training.resume,
    "watch": policies.watch,
    "play": policies.play,
    "record": logs.record,
    "estimate": logs.estimate,
    "plot": studies.plot,
    "compare": studies.compare,
    "sweep": studies.sweep,
    "tune": studies.tune,
    "reproduce": studies.reproduce,
    "export": policies.export,
}
for name, function in COMMANDS.items():
    app.command(name, cls=Command)(function)


def _print_version(asked: bool) -> None:
    if asked:
        from purerl import __version__

        print(__version__)
        raise Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # finding them reads every installed package
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # purerl uses one, and idle ones would spin
    gc.disable()  # importing makes many objects and no garbage. `session` ends that.
    app(prog_name="purerl")
