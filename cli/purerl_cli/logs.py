"""Commands on tables of steps: record and estimate."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from purerl_cli import options as o
from purerl_cli.policies import OtherEnv, OtherSettings
from purerl_cli.terminal import session


def record(
    who: o.Player,
    out: Annotated[Path, Option(metavar="FILE", help="A new .csv, .npz or .parquet file.")],
    env: OtherEnv = None,
    episodes: Annotated[int | None, o.number("Episodes to play. Default: the run's eval.episodes.")] = None,
    steps: Annotated[int | None, o.number("Steps to play, in the place of --episodes.")] = None,
    seed: Annotated[int | None, o.number("Seeds the episodes. Default: the run's seed, or 0.")] = None,
    sample: o.Sample = False,
    best: o.Best = False,
    max_steps: Annotated[
        int | None, o.number("Cut an episode here. Default: the run's eval.max_steps.")
    ] = None,
    at: o.At = None,
    assignments: OtherSettings = None,
    player: o.Seat = None,
    run_seed: o.RunSeed = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Write the steps of a policy or a baseline as a table, which --data reads."""
    with session(as_json) as terminal:
        import purerl

        own: dict[str, Any] = {"seed": seed, "eval.episodes": episodes, "eval.max_steps": max_steps}
        options: dict[str, Any] = {
            "steps": steps,
            "player": player,
            "sample": sample,
            "best": best,
            "at": at,
            "run_seed": run_seed,
        }
        result = purerl.record_table(
            who, out, changes=o.changes(assignments, env, **own), allow=allow or (), **options
        )
        terminal.result(result.as_json(), str(result))


def estimate(
    who: Annotated[
        Path, Argument(metavar="WHO", help="A run folder, a policy file, random or my_module:function.")
    ],
    data: Annotated[
        str, Option(metavar="FILE", help="A log, as a table with a row for each step, or minari:ID.")
    ],
    sample: o.Sample = False,
    best: o.Best = False,
    at: o.At = None,
    env: Annotated[
        str | None, Option(metavar="ID", help="An environment that gives a baseline its spaces.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A setting, such as data.reward=profit. Repeatable."),
    ] = None,
    run_seed: o.RunSeed = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Say what a policy or a rule would earn, from a log alone."""
    with session(as_json) as terminal:
        import purerl

        options: dict[str, Any] = {
            "sample": sample,
            "best": best,
            "at": at,
            "run_seed": run_seed,
        }
        result = purerl.estimate(
            who, data, env=env, changes=o.changes(assignments, None), allow=allow or (), **options
        )
        terminal.result(result.as_json(), str(result))
