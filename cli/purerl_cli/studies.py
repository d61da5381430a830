"""Commands that turn runs into results: plot, compare, sweep, tune and reproduce."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from purerl_cli import options as o
from purerl_cli.terminal import session

SWEEP_SEEDS = 5


def plot(
    run_dirs: o.RunDirs,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .png, .svg or .pdf file. Default: plot.png, or plot-2.png and so on."),
    ] = None,
    metric: Annotated[
        str, Option(metavar="NAME", help="Any column of the logs: length, entropy, eval_return...")
    ] = "return",
    against: Annotated[
        Literal["steps", "episodes"],
        Option("--x", metavar="UNIT", help="The horizontal axis: steps or episodes."),
    ] = "steps",
    as_json: o.Json = False,
) -> None:
    """Draw a logged metric of one or several runs, with the spread across seeds."""
    with session(as_json) as terminal:
        import purerl

        out = purerl.plot(run_dirs, out, metric=metric, against=against)
        terminal.result({"out": out}, f"Wrote {out}")


def compare(
    run_dirs: o.RunDirs,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The plot. Default: compare.png, or compare-2.png and so on."),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Say which run is better, and how sure that is."""
    with session(as_json) as terminal:
        import purerl
        from purerl.core.records import as_table
        from purerl.system.files import unused
        from purerl.system.text import Summary

        comparison = purerl.compare(run_dirs, out := out or unused(Path("compare.png")))
        rows = [
            [f"{p.a} against {p.b}", f"{p.probability:.2f}", f"{p.p_value:.2g}"] for p in comparison.pairs
        ]
        ranking = comparison.summary()
        tables = [ranking._replace(sentences=()), Summary(["", "chance that its seed wins", "p"], rows)]
        text = [f"{each.as_text()}\n" for each in tables if each.rows]
        text += [f"Wrote {out}", *ranking.sentences]
        terminal.result(as_table(comparison) | {"plot": out}, "\n".join(text))


def sweep(
    what: o.What,
    grid: Annotated[
        list[str], Option(metavar="KEY=A,B", help="A setting and the values to try. Repeatable.")
    ],
    env: o.Env = None,
    seed: o.Seed = None,
    seeds: Annotated[int | None, o.number(f"Seeds for each combination. Default: {SWEEP_SEEDS}.")] = None,
    steps: o.Steps = None,
    episodes: o.Episodes = None,
    assignments: o.Set = None,
    limit: o.Limit = None,
    vary: o.Vary = None,
    workers: o.Workers = None,
    out: o.Out = None,
    tensorboard: o.TensorBoard = False,
    cluster: o.Cluster = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Train every combination over several seeds, and rank them. To resume, repeat it with the same --out."""
    with session(as_json, rerun_resumes=True) as terminal:
        import purerl
        from purerl.experiments.as_text import parse_grid
        from purerl.runs.prepare import load_experiment

        counts = {"seed": seed, "seeds": seeds, "steps": steps, "episodes": episodes}
        changes = o.changes(assignments, env, tensorboard=tensorboard, limits=limit, vary=vary, **counts)
        values = parse_grid(grid)
        if both := sorted(changes.keys() & values.keys()):
            raise purerl.InputError(f"{both[0]} is in the grid, so its other value would have no effect.")
        base = load_experiment(what, changes, allow=allow or ())
        if "seeds" not in changes and base.seeds == 1:
            base = purerl.configure(base, {"seeds": SWEEP_SEEDS})
        result = purerl.sweep(
            base, values, out=out, workers=workers, cluster=cluster, watch=terminal.progress
        )
        terminal.result(result.as_json(), str(replace(result, failed=())))
        if result.failed:
            terminal.fail(1, "\n".join(f"Error: {name} failed: {error}" for name, error in result.failed))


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
    limit: o.Limit = None,
    vary: o.Vary = None,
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
                assignments,
                env,
                limits=limit,
                vary=vary,
                seed=seed,
                seeds=seeds,
                steps=steps,
                episodes=episodes,
            ),
            out=out,
            workers=workers,
            cluster=cluster,
            watch=terminal.progress,
            allow=allow or (),
            **given(trials=trials, finalists=finalists),
        )
        terminal.result(result.as_json(), str(result))


def _space(assignments: list[str]) -> dict[str, Any]:
    """A single value can only be a range."""
    from purerl.experiments.as_text import parse_grid

    return {
        path: values[0] if len(values) == 1 else values for path, values in parse_grid(assignments).items()
    }


def reproduce(
    name: Annotated[
        str | None,
        Argument(
            metavar="STUDY", help="q-learning, optimizers, reinforce-vs-ppo or ant. Default: the first three."
        ),
    ] = None,
    seeds: Annotated[int | None, o.number("Seeds for each run. Default: the report's.")] = None,
    episodes: Annotated[int | None, o.number("Episodes for each seed. Default: the report's.")] = None,
    out: o.Out = None,
    workers: o.Workers = None,
    as_json: o.Json = False,
) -> None:
    """Repeat the experiments of the report that purerl implements, and judge its claims."""
    with session(as_json, rerun_resumes=True) as terminal:
        import purerl
        from purerl.core.records import as_table

        result = purerl.reproduce(
            name, seeds=seeds, episodes=episodes, out=out, workers=workers, watch=terminal.progress
        )
        lines = [f"{v.verdict:18} {v.claim}{f' ({v.measure})' * (v.value is None)}" for v in result.verdicts]
        lines.append(f"Wrote {result.out / 'report.md'} and {len(result.figures)} figures.")
        terminal.result(as_table(result), "\n".join(lines))
