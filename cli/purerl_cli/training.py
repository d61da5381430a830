"""Commands that lead to one trained run: run, resume, presets and check."""

from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from purerl_cli import options as o
from purerl_cli.terminal import Terminal, command_on, say, session

if TYPE_CHECKING:
    from purerl import Findings, Game, RunResult, Score

MASKS = {"none": "none seen", "given": "given beside the observation", "observed": "part of the observation"}


def run(
    what: Annotated[
        str,
        Argument(
            metavar="[PRESET]",
            help="A preset's name (see `purerl presets`) or a .toml file. Default: auto.",
            show_default=False,
        ),
    ] = "auto",
    env: o.Env = None,
    seed: o.Seed = None,
    seeds: o.Seeds = None,
    steps: o.Steps = None,
    episodes: o.Episodes = None,
    assignments: o.Set = None,
    start_from: o.StartFrom = None,
    data: o.Data = None,
    teacher: Annotated[
        str | None,
        Option(metavar="WHO", help="Whom dagger asks: a run, a policy file or my_module:function."),
    ] = None,
    limit: o.Limit = None,
    vary: o.Vary = None,
    stop_at: o.StopAt = None,
    time: o.Time = None,
    workers: o.Workers = None,
    out: o.Out = None,
    tensorboard: o.TensorBoard = False,
    cluster: o.Cluster = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Learn a task with no choices to make, or train a preset: purerl run --env CartPole-v1"""
    with session(as_json, with_workers=workers != 1 and not cluster) as terminal:
        import purerl
        from purerl.runs.prepare import load_experiment

        changes = o.changes(
            assignments,
            env,
            tensorboard=tensorboard,
            limits=limit,
            vary=vary,
            seed=seed,
            seeds=seeds,
            steps=steps,
            episodes=episodes,
            stop_at=stop_at,
            time=time,
            **{"data.file": data, "teacher.name": teacher},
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
    time: o.Time = None,
    data: Annotated[str | None, Option(metavar="FILE", help="The run's own log, if that has moved.")] = None,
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
            data=data,
            steps=steps,
            episodes=episodes,
            stop_at=stop_at,
            time=time,
            workers=workers,
            cluster=cluster,
            watch=terminal.progress,
            allow=allow or (),
        )
        if terminal.out is None:
            has_stopped = all(run.reached for run in result.runs)
            longer = (
                "A higher --stop-at"
                if has_stopped
                else "A higher --episodes"
                if result.experiment.episodes
                else "A higher --steps"
            )
            advice = f" {longer} makes it longer." * any(run.ended != "stalled" for run in result.runs)
            say(f"This run was already finished, and is unchanged.{advice}")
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
    is_late = any(run.ended == "time" for run in result.runs)
    say_if_cut([run.score for run in result.runs], "eval.max_steps" + ", or the time" * is_late)
    best = ["--best"] * any(run.tested and run.tested.digest != run.digest for run in result.runs)
    next_command = command_on("eval", result.out, result.experiment, *best, "--episodes", 100)
    if not result.experiment.env.id:
        next_command = command_on("export", result.out, result.experiment, "--c", "policy.h")
    terminal.result(result.as_json(resumed=resumed), f"{result}\nNext: {next_command}")


def check(
    env: Annotated[
        str | None,
        Argument(metavar="[ID]", help="A Gymnasium id, or my_module:MyEnv for your own.", show_default=False),
    ] = None,
    also_env: Annotated[
        str | None, Option("--env", metavar="ID", help="The same, as in other commands.")
    ] = None,
    log: Annotated[
        str | None, Option("--data", metavar="FILE", help="A table of steps, or minari:ID.")
    ] = None,
    assignments: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Try an environment or read a log, and say what was found and what to run on it."""
    with session(as_json) as terminal:
        import purerl
        from purerl.core.records import as_table
        from purerl.system.commands import command

        if env and also_env:
            raise purerl.InputError("Name the environment once.")
        if not (env := env or also_env) and log is None:
            raise purerl.InputError(
                "Name an environment, as in purerl check CartPole-v1, or a log: --data FILE"
            )
        changes, taken = o.changes(assignments, env), ["env"] * bool(env) + ["data"] * (log is not None)
        if others := [path for path in changes if path.partition(".")[0] not in taken]:
            raise purerl.InputError(
                f"{others[0]} would have no effect: check takes the settings of {' and '.join(taken)}."
            )
        if log is not None:
            of_data = {path: changes.pop(path) for path in list(changes) if path.startswith("data.")}
            read = purerl.check_data(
                log, of_data, env=purerl.configure(purerl.preset("ppo"), changes).env if env else None
            )
            terminal.result(read.as_json(), str(read))
            return
        found = purerl.check(purerl.configure(purerl.preset("ppo"), changes).env)
        needed = [*(assignments or ()), *(f"{path}={value}" for path, value in found.changes.items())]
        advice = command("run", "--env", env, *(word for each in needed for word in ("--set", each)))
        first = " and ".join(found.methods[: found.lanes])
        lines = _lines(found) | {"Method": f"{found.preset}, which would begin with {first}", "Try": advice}
        data = as_table(found) | {"summary": lines, "command": advice}
        del data["spaces"]  # their infinite bounds are no JSON
        terminal.result(data, "\n".join(f"{name + ':':15}{text}" for name, text in lines.items()))


def _game_lines(game: "Game", competes: bool) -> dict[str, str]:
    from purerl.envs.spaces import space_text

    kinds = [
        ", ".join(name for name, own in zip(game.players, game.seats, strict=True) if own == kind)
        + f" with the observations {space_text(kind.observation)} and the actions {space_text(kind.action)}"
        for kind in dict.fromkeys(game.seats)
    ]
    return {
        "Players": "; ".join(kinds),
        "Game": ("The players compete" if competes else "The players do not seem to compete")
        + (", and nothing is hidden" if game.is_open else ", and something may be hidden from them")
        + ". A return is the sum of theirs",
    }


def _lines(found: "Findings") -> dict[str, str]:
    from purerl.envs.probing import TROUBLE
    from purerl.envs.spaces import space_text
    from purerl.system.text import score_text

    spaces, habits, returns = found.spaces, found.habits, found.random_returns
    repeats = "yes" if habits.repeats else "no: the same seed and actions gave other steps the second time"
    repeats += ". It draws from shared generators, which purerl seeds for it" * habits.draws
    repeats += f". Carried across resets: {', '.join(habits.carried[:8])}" * bool(habits.carried)
    ended = f"a return of {score_text(fmean(returns))}, over {len(returns)} episodes" if returns else ""
    shown = {"Observations": space_text(spaces.observation), "Actions": space_text(spaces.action)}
    return (_game_lines(spaces.game, habits.competes) if spaces.game else shown) | {
        "Action masks": MASKS[spaces.masks],
        "Repeatable": repeats,
        "Copies": f"{TROUBLE.get(habits.copies, habits.copies)} {habits.detail}".strip(),
        "Speed": f"{found.steps_per_second:,.0f} steps a second, over {found.steps:,} steps",
        "Random policy": ended or "no episode ended. If none ever does, set env.kwargs.max_episode_steps",
    }
