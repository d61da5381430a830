"""The command that searches for better settings."""

from typing import Annotated, Any

from typer import Option

from purerl_cli import options as o
from purerl_cli.tables import table
from purerl_cli.terminal import session


def tune(
    what: o.What,
    env: o.Env = None,
    trials: Annotated[int | None, o.number("How many choices of settings to try. Default: 24.")] = None,
    space: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=LOW..HIGH",
            help="A setting to search, with a range or the values A,B. Repeatable. Default: the agent's own.",
        ),
    ] = None,
    finalists: Annotated[int | None, o.number("How many of the best to train again. Default: 3.")] = None,
    seed: o.Seed = None,
    seeds: Annotated[int | None, o.number("Fresh seeds for each finalist. Default: 5.")] = None,
    steps: o.Steps = None,
    episodes: o.Episodes = None,
    assignments: o.Set = None,
    start_from: o.StartFrom = None,
    workers: Annotated[int | None, o.number("Trials at once. Default: what the machine allows.")] = None,
    out: o.Out = None,
    cluster: o.Cluster = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Search for better settings, and write them to best.toml. To resume, repeat it with the same --out."""
    with session(as_json, rerun_resumes=True) as terminal:
        import purerl
        from purerl.experiments.overrides import given

        result = purerl.tune(
            what,
            space=_space(space) if space else None,
            start_from=start_from,
            changes=o.changes(
                assignments, False, env, seed=seed, seeds=seeds, steps=steps, episodes=episodes
            ),
            out=out,
            workers=workers,
            cluster=cluster,
            watch=terminal.progress,
            allow=allow or (),
            **given(trials=trials, finalists=finalists),
        )
        header, rows, sentences = result.summary()
        terminal.result(result.as_json(), "\n".join([table(header, rows), "", *sentences]))


def _space(assignments: list[str]) -> dict[str, Any]:
    """A single value can only be a range."""
    from purerl.experiments.as_text import parse_grid

    return {
        path: values[0] if len(values) == 1 else values for path, values in parse_grid(assignments).items()
    }
