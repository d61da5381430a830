"""Commands that use a trained policy: eval, watch and export."""

from pathlib import Path
from statistics import pstdev
from typing import Annotated

from typer import Option

from purerl_cli import options as o
from purerl_cli.progress import say
from purerl_cli.tables import table
from purerl_cli.terminal import session
from purerl_cli.training import say_if_cut

EpisodeSeed = Annotated[
    int | None, o.number("Seeds the episodes. Default: those of the run's own evaluations.")
]


def evaluate(
    run_dir: o.PolicyDir,
    episodes: Annotated[
        int | None, o.number("Episodes for each policy. Default: the run's eval.episodes.")
    ] = None,
    seed: EpisodeSeed = None,
    sample: o.Sample = False,
    best: o.Best = False,
    max_steps: Annotated[
        int | None, o.number("Cut an episode here. Default: the run's eval.max_steps.")
    ] = None,
    env: Annotated[
        str | None, Option(metavar="ID", help="Another id with the same spaces. Arguments and wrappers stay.")
    ] = None,
    run_seed: o.RunSeed = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Score the policy of each of a run's seeds."""
    with session(as_json) as terminal:
        import purerl
        from purerl.analysis.digits import score_text

        scores = purerl.evaluate_run(
            run_dir, episodes=episodes, seed=seed, sample=sample, best=best, max_steps=max_steps, env=env,
            run_seed=run_seed, allow=allow or (),
        )  # fmt: skip
        say_if_cut(list(scores.values()), "--max-steps")
        told = {each: {name: mean for name, mean, _ in score.info} for each, score in scores.items()}
        names = list(dict.fromkeys(name for means in told.values() for name in means))
        runs: list[dict[str, object]] = []
        rows = []
        for each, score in scores.items():
            runs.append({f"mean_{name}": mean for name, mean in told[each].items()})
            runs[-1] |= {
                "seed": each,
                "mean_return": score.mean_return,
                "returns": score.returns,
                "cut": score.cut,
            }
            spread = (score.mean_return, pstdev(score.returns), min(score.returns), max(score.returns))
            means = (score_text(told[each][name]) if name in told[each] else "" for name in names)
            rows.append([str(each), str(len(score.returns)), *map(score_text, spread), *means])
        terminal.result(
            {"runs": runs},
            table(
                [
                    "seed",
                    "episodes",
                    f"{'sampled' if sample else 'greedy'} return",
                    "s.d.",
                    "min",
                    "max",
                    *names,
                ],
                rows,
            ),
        )


def watch(
    run_dir: o.PolicyDir,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="Write a .gif or .mp4 file. It needs no display.")
    ] = None,
    max_steps: Annotated[int, o.number("Stop after this many steps. Default: 1000.")] = 1000,
    seed: EpisodeSeed = None,
    sample: o.Sample = False,
    best: o.Best = False,
    run_seed: o.RunSeed = None,
    allow: o.Allow = None,
    as_json: o.Json = False,
) -> None:
    """Show one episode in a window, or write it as a film."""
    with session(as_json) as terminal:
        import purerl
        from purerl.analysis.digits import score_text

        say("Playing one episode...")
        shown = purerl.watch(
            run_dir,
            video,
            max_steps=max_steps,
            seed=seed,
            sample=sample,
            best=best,
            run_seed=run_seed,
            allow=allow or (),
        )
        text = f"{shown.steps:,} steps, return {score_text(shown.total_return)}"
        text += ", stopped before its end." if shown.cut else "."
        data = {"video": video, "steps": shown.steps, "return": shown.total_return, "cut": shown.cut}
        terminal.result(data, f"{text} Wrote {video}" if video else text)


def export(
    run_dir: o.PolicyDir,
    onnx: Annotated[Path, Option(metavar="FILE", help="The ONNX file to write.")],
    best: o.Best = False,
    run_seed: Annotated[
        int | None, o.number("Which of the run's seeds. Default: the lowest.", "--run-seed", "--seed")
    ] = None,
    masks: Annotated[
        bool, Option("--masks", help="Add an input for action masks, if training had none.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Write a policy that runs without purerl: raw observations in, greedy actions out."""
    with session(as_json) as terminal:
        import purerl
        from purerl.deploy.onnx_model import input_layout

        policy = purerl.load_policy(run_dir, run_seed, best=best)
        path, layout = purerl.export_onnx(policy, onnx, masks=masks), input_layout(policy, masks=masks)
        seed = "the lowest seed" if run_seed is None else f"seed {run_seed}"
        which = f"the {'best' if best else 'last'} policy of {seed}"
        terminal.result({"onnx": path, "input": layout}, f"Wrote {path}, from {which}.\n{layout}")
