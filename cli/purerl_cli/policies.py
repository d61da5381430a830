"""Commands that use a trained policy: eval, watch, play and export."""

from pathlib import Path
from statistics import pstdev
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from purerl_cli import options as o
from purerl_cli.terminal import Terminal, say, session
from purerl_cli.training import say_if_cut

if TYPE_CHECKING:
    from purerl import Score, Versus

OtherEnv = Annotated[
    str | None, Option(metavar="ID", help="Another id with the same spaces. Arguments and wrappers stay.")
]
OtherSettings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Another setting, such as env.kwargs.demand=8. Repeatable."),
]
EpisodeSeed = Annotated[
    int | None, o.number("Seeds the episodes. Default: those of the run's own evaluations.")
]


def evaluate(
    run_dir: o.Player,
    episodes: Annotated[
        int | None, o.number("Episodes for each policy. Default: the run's eval.episodes.")
    ] = None,
    seed: EpisodeSeed = None,
    sample: o.Sample = False,
    best: o.Best = False,
    max_steps: Annotated[
        int | None, o.number("Cut an episode here. Default: the run's eval.max_steps.")
    ] = None,
    at: o.At = None,
    env: OtherEnv = None,
    assignments: OtherSettings = None,
    against: Annotated[
        str | None,
        Option(
            metavar="BASELINE",
            help="Say whether it beats random, my_module:function or another run, over 100 paired episodes.",
        ),
    ] = None,
    opponent: Annotated[
        str | None,
        Option(
            metavar="WHO",
            help="In a game: wins, draws and losses against random, my_module:function or a run.",
        ),
    ] = None,
    grid: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=A,B", help="Score it under each value, as in env.kwargs.demand=3,5,8. Repeatable."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The grid's picture. Default: grid.png, or grid-2.png and so on."),
    ] = None,
    limit: o.Limit = None,
    run_seed: o.RunSeed = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Score the policy of each of a run's seeds, or a baseline, or one against the other."""
    with session(as_json) as terminal:
        import purerl
        from purerl.experiments.as_text import parse_grid
        from purerl.runs.baselines import is_baseline
        from purerl.runs.players import is_self_play
        from purerl.system.files import unused

        own: dict[str, Any] = {"seed": seed, "eval.episodes": episodes, "eval.max_steps": max_steps}
        changes = o.changes(assignments, env, limits=limit, **own)
        options: dict[str, Any] = {"sample": sample, "best": best, "at": at, "run_seed": run_seed}
        options |= {"changes": changes, "allow": allow or ()}
        if opponent is not None and (against is not None or grid):
            raise purerl.InputError("--opponent plays in the same games, so it takes no --against or --grid.")
        if grid:
            out = out or unused(Path("grid.png"))
            found = purerl.evaluate_grid(run_dir, parse_grid(grid), against=against, plot=out, **options)
            terminal.result(found.as_json() | {"plot": out}, f"{found}\nWrote {out}")
            return
        if out:
            raise purerl.InputError("--out would have no effect, since only --grid draws a picture.")
        is_fixing = any(path.startswith("env.fixed") for path in changes)
        if opponent is not None or (against is None and not is_fixing and is_self_play(run_dir)):
            met = purerl.match(run_dir, opponent or "random", **options)
            terminal.result(met.as_json(), str(met))
            return
        if against is not None:
            _report_versus(terminal, purerl.versus(run_dir, against, **options))
            return
        kind = "sampled" if sample or changes.get("eval.sample") else "greedy"
        scores = purerl.evaluate_run(run_dir, **options)
        _report_scores(terminal, scores, "return" if is_baseline(run_dir) else f"{kind} return")


def _report_scores(terminal: Terminal, scores: "dict[int, Score]", title: str) -> None:
    from purerl.runs.readouts import info_cells, info_columns, limit_warnings
    from purerl.system.text import Summary, score_text

    say_if_cut(list(scores.values()), "--max-steps")
    told, rows = info_columns(scores.values()), []
    for each, score in scores.items():
        spread = (score.mean_return, pstdev(score.returns), min(score.returns), max(score.returns))
        counts = each, len(score.returns), score.distinct
        rows.append([*map(str, counts), *map(score_text, spread), *info_cells(score, told)])
    runs = [{"seed": each} | _entries(score) for each, score in scores.items()]
    header = ["seed", "episodes", "distinct", title, "s.d.", "min", "max", *told.values()]
    terminal.result({"runs": runs}, Summary(header, rows, (), limit_warnings(scores)).as_text())


def _report_versus(terminal: Terminal, result: "Versus") -> None:
    say_if_cut([result.baseline, *(lead.score for lead in result.leads)], "--max-steps")
    runs = [
        {"seed": lead.seed, "difference": lead.difference, "low": lead.low, "high": lead.high}
        | _entries(lead.score)
        for lead in result.leads
    ]
    data: dict[str, Any] = {"runs": runs, "baseline": _entries(result.baseline), "verdict": result.verdict}
    data |= {"difference": result.difference, "low": result.low, "high": result.high}
    terminal.result(data | {"distinct": result.distinct}, str(result))


def _entries(score: "Score") -> dict[str, Any]:
    from purerl.runs.readouts import judgement_json

    told = {f"mean_{name}": mean for name, mean, _ in score.info} | judgement_json(score)
    told |= {"distinct": score.distinct, "repeated": score.repeated}
    return told | {"mean_return": score.mean_return, "returns": score.returns, "cut": score.cut}


def watch(
    run_dir: o.Player,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="Write a .gif or .mp4 file. It needs no display.")
    ] = None,
    max_steps: Annotated[int, o.number("Stop after this many steps. Default: 1000.")] = 1000,
    seed: EpisodeSeed = None,
    sample: o.Sample = False,
    best: o.Best = False,
    at: o.At = None,
    env: OtherEnv = None,
    assignments: OtherSettings = None,
    run_seed: o.RunSeed = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Show one episode in a window, or write it as a film."""
    with session(as_json) as terminal:
        import purerl
        from purerl.system.text import score_text

        say("Playing one episode...")
        shown = purerl.watch(
            run_dir,
            video,
            max_steps=max_steps,
            seed=seed,
            sample=sample,
            best=best,
            at=at,
            changes=o.changes(assignments, env),
            run_seed=run_seed,
            allow=allow or (),
        )
        text = f"{shown.steps:,} steps, return {score_text(shown.total_return)}"
        text += ", stopped before its end." if shown.cut else "."
        data = {"video": video, "steps": shown.steps, "return": shown.total_return, "cut": shown.cut}
        terminal.result(data, f"{text} Wrote {video}" if video else text)


def play(
    run_dir: Annotated[
        Path, Argument(metavar="DIR", help="A run folder, or connect-four for the shipped player.")
    ],
    player: Annotated[str | None, Option(metavar="NAME", help="Whom you play. Default: the first.")] = None,
    seed: Annotated[int | None, o.number("Seeds the game. Default: a new one each time.")] = None,
    best: o.Best = False,
    at: o.At = None,
    env: OtherEnv = None,
    assignments: OtherSettings = None,
    run_seed: o.RunSeed = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Play a game against a policy, in the terminal."""
    with session(as_json) as terminal:
        import purerl

        options: dict[str, Any] = {"seed": seed, "best": best, "at": at, "run_seed": run_seed}
        returns = purerl.play(
            run_dir, player, changes=o.changes(assignments, env), allow=allow or (), **options
        )
        terminal.result({"returns": returns}, "The game is over." if returns else "You left the game.")


def export(
    run_dir: o.PolicyDir,
    onnx: Annotated[Path | None, Option(metavar="FILE", help="The ONNX file to write.")] = None,
    c: Annotated[
        Path | None, Option("--c", metavar="FILE", help="The C header to write, such as policy.h.")
    ] = None,
    best: o.Best = False,
    at: o.At = None,
    run_seed: Annotated[
        int | None, o.number("Which of the run's seeds. Default: the lowest.", "--run-seed", "--seed")
    ] = None,
    masks: Annotated[
        bool, Option("--masks", help="Add an input for action masks, if training had none.")
    ] = False,
    player: o.Seat = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Write a policy that runs without purerl: raw observations in, actions out."""
    with session(as_json) as terminal:
        import purerl
        from purerl.core.errors import InputError
        from purerl.deploy.c_header import export_c, summary_of
        from purerl.deploy.onnx_model import input_layout
        from purerl.policies import policy_for
        from purerl.system.files import output_file

        if onnx is None and c is None:
            raise InputError("Say what to write: --onnx policy.onnx, --c policy.h, or both.")
        # The header's name is checked first, so that a refusal writes neither file.
        if c and onnx and output_file(c, ".h").resolve() == onnx.resolve():
            raise InputError(f"--onnx and --c both name {c}. Give each a file of its own.")
        policy = policy_for(
            purerl.load_policy(run_dir, run_seed, best=best, at=at, allow=allow or ()), player
        )
        seed = "the lowest seed" if run_seed is None else f"seed {run_seed}"
        which = f"the {'best ' if best else '' if at is None else 'kept '}policy of {seed}"
        data: dict[str, Any] = {}
        texts = []
        if onnx:
            data["onnx"] = purerl.export_onnx(policy, onnx, masks=masks)
            data["input"] = input_layout(policy, masks=masks)
            texts.append(f"Wrote {onnx}, from {which}.\n{data['input']}")
        if c:
            data["c"] = export_c(policy, c, masks=masks)
            data["interface"] = summary_of(c)
            texts.append(f"Wrote {c}, from {which}.\n{data['interface']}")
        terminal.result(data, "\n\n".join(texts))
