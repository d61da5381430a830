"""What a finished run's logs show to have gone wrong, as one sentence with a setting to try."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import log
from typing import NamedTuple

import numpy as np

from purerl.core.records import Array
from purerl.core.spaces import Spaces
from purerl.experiments.experiment import Experiment
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.logs import Log

FEWEST_EPISODES = 20
FIRST_EPISODES = 20
"""At most so many stand for random play."""
FEWEST_EVALUATED = 5


class History(NamedTuple):
    """One seed's logs."""

    experiment: Experiment
    spaces: Spaces
    episodes: Array
    """Rows of step and return."""
    evaluations: Array
    """Rows of step, mean return and deviation."""
    entropy: Array
    """Rows of step and entropy."""

    @property
    def returns(self) -> Array:
        return self.episodes[:, 1]


def diagnose(folder: Folder, experiment: Experiment, spaces: Spaces) -> str | None:
    """The first fault, in order of gravity, that any seed shows."""
    episodes = _by_seed(folder.episodes, "step", "return")
    evaluations = _by_seed(folder.evaluations, "step", "eval_return", "eval_return_std")
    entropy = _by_seed(folder.metrics, "step", "entropy")
    histories = {
        seed: History(experiment, spaces, episodes[seed], evaluations[seed], entropy[seed])
        for seed in experiment.all_seeds
    }
    for fault in _FAULTS:
        if found := {seed: text for seed, each in histories.items() if (text := fault(each))}:
            first = min(found)
            others = f" (and so did {len(found) - 1} more)" * (len(found) > 1)
            return f"{'The run' if experiment.seeds == 1 else f'Seed {first}{others}'} {found[first]}."
    return None


def _by_seed(log: Log, *names: str) -> defaultdict[int, Array]:
    rows = log.table("seed", *names) if set(names) <= set(log.columns()) else np.zeros((0, 1))
    tables = {int(seed): rows[rows[:, 0] == seed, 1:] for seed in set(rows[:, 0].tolist())}
    return defaultdict(lambda: np.zeros((0, len(names))), tables)


def _no_reward(history: History) -> str | None:
    returns = history.returns
    if (
        len(returns) < FEWEST_EPISODES // 4
        or np.ptp(returns)
        or (history.evaluations[:, 1] > returns[0]).any()
    ):
        return None
    if history.experiment.start_from and returns[0]:
        return None  # it may have been perfect from the start
    seen = f"got the same return, {returns[0]:g}," if returns[0] else "saw no reward"
    place = "in all" if returns[0] else "in any"
    return (
        f"{seen} {place} of its {len(returns):,} training episodes, so it had nothing to learn from: "
        f"{_to_explore(history)}, or reward progress towards the goal"
    )


def _fell_from_its_best(history: History) -> str | None:
    evaluations, count = history.evaluations, history.experiment.eval.episodes
    if len(evaluations) < 2 or count < FEWEST_EVALUATED:
        return None
    (step, best, best_spread), (_, last, last_spread) = (
        evaluations[evaluations[:, 1].argmax()],
        evaluations[-1],
    )
    chance = 3 * np.hypot(best_spread, last_spread) / count**0.5
    lowest = min(
        evaluations[:, 1].min(), history.returns[:FIRST_EPISODES].mean() if len(history.returns) else last
    )
    if best - last <= max(chance, abs(best) / 4, (best - lowest) / 4):
        return None
    return (
        f"ended at {last:.5g}, far below its best of {best:.5g} at step {int(step):,}: use that policy with "
        f"--best, and {_lower_rate(history)}"
    )


def _entropy_gone(history: History) -> str | None:
    """A policy may also be sure because it is right. So this needs a sign that it could have done better."""
    bonus, entropy = getattr(history.experiment.agent, "entropy_bonus", None), history.entropy
    if bonus is None or len(entropy) < 8 or len(history.returns) < FEWEST_EPISODES:
        return None
    first, spaces = entropy[0, 1], history.spaces
    if spaces.mask_size or getattr(history.experiment.agent, "levels", 0):
        floor = first / 50
    else:  # every σ has fallen to a tenth
        floor = first - log(10) * spaces.action_numbers
    alive = entropy[entropy[:, 1] >= floor, 0].max(initial=0)
    if alive > entropy[-1, 0] / 4:
        return None
    early, late = (
        history.returns[history.episodes[:, 0] <= alive],
        history.returns[len(history.returns) // 2 :],
    )
    saw_better = early.max(initial=-np.inf) - late.max() > np.ptp(history.returns) / 4
    if not saw_better and not _no_better_than_random(history):
        return None
    return (
        f"lost its entropy by step {int(alive):,} and stopped exploring: try "
        f"--set agent.entropy_bonus={max(0.02, 4 * bonus):g}, or {_lower_rate(history).removeprefix('try ')}"
    )


def _no_better_than_random(history: History) -> str | None:
    """A new policy acts almost at random, so its first episodes stand for random play."""
    returns, experiment = history.returns, history.experiment
    if len(returns) < FEWEST_EPISODES or experiment.start_from:
        return None
    first, last = returns[: min(FIRST_EPISODES, len(returns) // 4)], returns[-(len(returns) // 4) :]
    error = first.var(ddof=1) / len(first)
    if last.mean() - first.mean() > 1.5 * (error + last.var(ddof=1) / len(last)) ** 0.5:
        return None
    for _, score, spread in history.evaluations[-1:]:
        if score - first.mean() > 1.5 * (error + spread**2 / experiment.eval.episodes) ** 0.5:
            return None
    unit, total = experiment.budget
    return (
        f"did no better than random, with a return of {last.mean():.5g} at the end of training and "
        f"{first.mean():.5g} at its start: try --{unit} {5 * total}, or let purerl tune search the settings"
    )


def _to_explore(history: History) -> str:
    config = history.experiment.agent
    is_continuous = not history.spaces.mask_size and not getattr(config, "levels", 0)
    if is_continuous and getattr(config, "noise_correlation", 1) < 0.9:
        return "try --set agent.noise_correlation=0.9"
    if history.spaces.mask_size and hasattr(config, "entropy_bonus"):
        return "try the dqn preset, which holds its random actions for longer"
    unit, total = history.experiment.budget
    return f"try --{unit} {5 * total}"


def _lower_rate(history: History) -> str:
    rate = getattr(history.experiment.agent, "learning_rate", None)
    return f"try --set agent.learning_rate={rate / 3:.2g}" if rate else "try smaller updates"


_FAULTS: Sequence[Callable[[History], str | None]] = (
    _no_reward,
    _fell_from_its_best,
    _entropy_gone,
    _no_better_than_random,
)
