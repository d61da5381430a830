"""The commands. None imports the library before it runs, so `--help` answers at once."""

from typer import Typer

from purerl_cli import policies, studies, training

app = Typer(
    help="Reinforcement learning in plain NumPy. Start with: purerl run cartpole-ppo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(training.run)
app.command()(training.presets)
app.command("eval")(policies.evaluate)
app.command()(training.resume)
app.command()(policies.watch)
app.command()(studies.plot)
app.command()(studies.compare)
app.command()(studies.sweep)
app.command()(studies.reproduce)
app.command()(policies.export)


def main() -> None:
    app(prog_name="purerl")
