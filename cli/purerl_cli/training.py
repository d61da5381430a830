"""Commands that train one run: run, resume and presets."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from purerl_cli import options as o
from purerl_cli.terminal import Terminal, command_on, say, session

if TYPE_CHECKING:
    from purerl import RunResult, Score


def run(
    what: o.What,
    env: o.Env = None,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    steps: o.Steps = None,
    episodes: o.Episodes = None,
    assignments: o.Set = None,
    start_from: o.StartFrom = None,
    stop_at: o.StopAt = None,
    workers: o.Workers = None,
    out: o.Out = None,
    tensorboard: o.TensorBoard = False,
    cluster: o.Cluster = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Train a preset or a settings file, such as: purerl run cartpole-ppo"""
    with session(as_json, with_workers=workers != 1 and not cluster) as terminal:
        import purerl
        from purerl.runs.prepare import load_experiment

        changes = o.changes(
            assignments,
            tensorboard,
            env,
            seed=seed,
            seeds=seeds,
            steps=steps,
            episodes=episodes,
            stop_at=stop_at,
        )
        chosen = load_experiment(what, changes, allow=allow or (), start_from=start_from)
        result = purerl.run(
            chosen, start_from=start_from, out=out, workers=workers, cluster=cluster, watch=terminal.progress
        )
        _report(terminal, result)


def resume(
    run_dir: o.RunDir,
    steps: Annotated[int | None, o.number("Raise each seed's total to this many steps.")] = None,
    episodes: Annotated[int | None, o.number("Raise each seed's total to this many episodes.")] = None,
    stop_at: o.StopAt = None,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Finish an interrupted run, or make a run longer."""
    with session(as_json, with_workers=workers != 1 and not cluster) as terminal:
        import purerl

        result = purerl.resume(
            run_dir,
            steps=steps,
            episodes=episodes,
            stop_at=stop_at,
            workers=workers,
            cluster=cluster,
            watch=terminal.progress,
            allow=allow or (),
        )
        if terminal.out is None:
            has_stopped = all(run.reached for run in result.runs)
            longer = "A higher --stop-at" if has_stopped else "--steps or --episodes"
            say(f"This run was already finished, and is unchanged. {longer} makes it longer.")
        _report(terminal, result, resumed=True)


def presets(
    name: Annotated[
        str | None, Argument(metavar="PRESET", help="A preset to print as TOML that `run` accepts.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """List the presets, or print all the settings of one."""
    with session(as_json) as terminal:
        import purerl
        from purerl.core.records import as_table
        from purerl.experiments.settings_files import to_toml
        from purerl.system.text import Summary

        if name is not None:
            experiment = purerl.preset(name)
            terminal.result(
                as_table(experiment), f"# {purerl.presets()[name]}\n{to_toml(experiment)}".rstrip()
            )
            return
        known = purerl.presets()
        listed = [{"name": each, "description": text} for each, text in known.items()]
        terminal.result(
            {"presets": listed}, Summary(["preset", "description"], list(known.items())).as_text()
        )


def say_if_cut(scores: "list[Score]", setting: str) -> None:
    if cut := sum(score.cut for score in scores):
        longest = max(max(score.lengths) for score in scores)
        say(f"{cut} evaluation episodes did not end, and were cut at {longest:,} steps ({setting}).")


def _report(terminal: Terminal, result: "RunResult", *, resumed: bool = False) -> None:
    terminal.display.close()
    say_if_cut([run.score for run in result.runs], "eval.max_steps")
    next_command = command_on("eval", result.out, result.experiment, "--episodes", 100)
    terminal.result(result.as_json(resumed=resumed), f"{result}\nNext: {next_command}")
