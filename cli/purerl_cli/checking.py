"""The command that tries an environment before any training."""

from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from purerl_cli import options as o
from purerl_cli.terminal import session

if TYPE_CHECKING:
    from purerl import Findings

MASKS = {"none": "none seen", "given": "given beside the observation", "observed": "part of the observation"}


def check(
    env: Annotated[str, Argument(metavar="ID", help="A Gymnasium id, or my_module:MyEnv for your own.")],
    assignments: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Try an environment for a few steps, and say how it behaves and what to run on it."""
    with session(as_json) as terminal:
        import purerl
        from purerl.core.records import as_table
        from purerl.system.commands import command

        changes = o.changes(assignments, False, env)
        if others := [path for path in changes if not path.startswith("env.")]:
            raise purerl.InputError(
                f"check takes only the settings of env, so {others[0]} would have no effect."
            )
        found = purerl.check(purerl.configure(purerl.preset("ppo"), changes).env)
        needed = [*(assignments or ()), *(f"{path}={value}" for path, value in found.changes.items())]
        advice = command(
            "run", found.preset, "--env", env, *(word for each in needed for word in ("--set", each))
        )
        lines = _lines(found) | {"Try": advice}
        data = as_table(found) | {"summary": lines, "command": advice}
        del data["spaces"]  # their infinite bounds are no JSON
        terminal.result(data, "\n".join(f"{name + ':':15}{text}" for name, text in lines.items()))


def _lines(found: "Findings") -> dict[str, str]:
    from purerl.envs.probing import TROUBLE
    from purerl.envs.spaces import gymnasium_space
    from purerl.system.text import score_text

    spaces, habits, returns = found.spaces, found.habits, found.random_returns
    repeats = "yes" if habits.repeats else "no: the same seed and actions gave other steps the second time"
    repeats += ". It draws from shared generators, which purerl seeds for it" * habits.draws
    repeats += f". Carried across resets: {', '.join(habits.carried[:8])}" * bool(habits.carried)
    ended = f"a return of {score_text(fmean(returns))}, over {len(returns)} episodes" if returns else ""
    return {
        "Observations": f"{' '.join(str(gymnasium_space(spaces.observation)).split()):.200}",
        "Actions": f"{' '.join(str(gymnasium_space(spaces.action)).split()):.200}",
        "Action masks": MASKS[spaces.masks],
        "Repeatable": repeats,
        "Copies": f"{TROUBLE.get(habits.copies, habits.copies)} {habits.detail}".strip(),
        "Speed": f"{found.steps_per_second:,.0f} steps a second, over {found.steps:,} steps",
        "Random policy": ended or "no episode ended. If none ever does, set env.kwargs.max_episode_steps",
    }
