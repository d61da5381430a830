"""The commands. None imports the library before it runs, so `--help` answers at once."""

import gc
import os
from typing import Annotated

from typer import Exit, Option, Typer

from purerl_cli import checking, policies, studies, training, tuning

app = Typer(
    help="Reinforcement learning in plain NumPy. Start with: purerl run cartpole-ppo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(training.run)
app.command()(training.presets)
app.command()(checking.check)
app.command("eval")(policies.evaluate)
app.command()(training.resume)
app.command()(policies.watch)
app.command()(studies.plot)
app.command()(studies.compare)
app.command()(studies.sweep)
app.command()(tuning.tune)
app.command()(studies.reproduce)
app.command()(policies.export)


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
    gc.disable()  # importing makes many objects and no garbage. `session` ends that.
    app(prog_name="purerl")
