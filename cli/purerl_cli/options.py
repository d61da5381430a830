"""Options that several commands share. A count may be written as `1e6` too."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


def whole(text: str) -> int:
    try:
        if (number := float(text)).is_integer():
            return int(number)
    except ValueError:
        pass
    raise BadParameter(f"{text!r} is not a whole number, such as 50000, 50_000 or 5e4.")


def number(help: str, *names: str) -> Any:
    return Option(*names, parser=whole, metavar="N", help=help, show_default=False)


What = Annotated[
    str, Argument(metavar="PRESET", help="A preset's name (see `purerl presets`) or a .toml file.")
]
RunDir = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
PolicyDir = Annotated[Path, Argument(metavar="DIR", help="A run folder, or ant-ppo for the shipped Ant.")]
Player = Annotated[
    Path,
    Argument(
        metavar="DIR",
        help="A run folder, or ant-ppo for the shipped Ant. With --env, also a policy file, or a baseline: "
        "random or my_module:function.",
    ),
]
RunDirs = Annotated[list[Path], Argument(metavar="DIR", help="Run folders.")]
Env = Annotated[str | None, Option(metavar="ID", help="A Gymnasium id, or my_module:MyEnv for your own.")]
Seed = Annotated[int | None, number("The first seed. Default: 0.")]
Seeds = Annotated[int | None, number("How many seeds, counting up from --seed.")]
Steps = Annotated[int | None, number("The budget of each seed, in steps.")]
Episodes = Annotated[int | None, number("The budget of each seed, in episodes.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting, such as agent.gamma=0.98. Repeatable."),
]
Workers = Annotated[
    int | None, number("Processes. They never change the result. Default: what the machine allows.")
]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to write. Default: a new folder under runs/.")]
TensorBoard = Annotated[bool, Option("--tensorboard", help="Also write TensorBoard's event files.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Send the seeds to this Dask scheduler.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
Sample = Annotated[bool, Option("--sample", help="Draw actions instead of taking the greedy ones.")]
Best = Annotated[bool, Option("--best", help="Use the best checkpoint instead of the last.")]
Allow = Annotated[
    list[str] | None,
    Option(metavar="MODULE:NAME", help="Let the settings file call this, which you trust. Repeatable."),
]
At = Annotated[int | None, number("Use the kept policy nearest to this step (see log.keep_every).")]
StartFrom = Annotated[
    Path | None, Option("--from", metavar="DIR_OR_FILE", help="Start from this run's policy, or this file's.")
]
StopAt = Annotated[
    float | None,
    Option(metavar="RETURN", help="End a seed once its evaluation reaches this return, or eval.metric."),
]
Limit = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=BUDGET",
        help="Keep an episode's sum of this info value under the budget, on average. Repeatable.",
    ),
]
Vary = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=LOW..HIGH",
        help="Draw this argument for each episode, from a range or from A,B,C. Repeatable.",
    ),
]
Time = Annotated[
    str | None,
    Option("--time", metavar="90s", help="Stop by then, with the best policy so far: 90s, 3m or 2h."),
]
Data = Annotated[
    str | None, Option(metavar="FILE", help="A log, as a table with a row for each step, or minari:ID.")
]
Seat = Annotated[str | None, Option("--player", metavar="NAME", help="In a game, which player.")]
RunSeed = Annotated[int | None, number("Which of the run's seeds to take the policy from.")]


def changes(
    assignments: list[str] | None,
    env: str | None,
    *,
    tensorboard: bool = False,
    limits: list[str] | None = None,
    vary: list[str] | None = None,
    **options: float | str | None,
) -> dict[str, Any]:
    """The settings that `--set` and the other options give, by their dotted paths."""
    from purerl import InputError
    from purerl.experiments.as_text import parse_grid, parse_value, split_assignment
    from purerl.experiments.overrides import given

    typed = {key: parse_value(text) for key, text in map(split_assignment, assignments or [])}
    own = given(**{"env.id": env, "log.tensorboard": tensorboard or None}, **options)
    for name, text in map(split_assignment, limits or []):
        if "." in name or f"env.limits.{name}" in own:
            raise InputError(
                f"--limit {name}: name each cost once, and without a dot. Its sum is what is limited."
            )
        own[f"env.limits.{name}"] = parse_value(text)
    for name, values in parse_grid(vary or []).items():
        own[f"env.vary.{name.removeprefix('env.kwargs.')}"] = values[0] if len(values) == 1 else values
    for key, value in own.items():
        if key in typed and typed[key] != value:
            raise InputError(f"--set {key} would have no effect, since another option sets it to {value}.")
    return typed | own
