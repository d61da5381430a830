"""What a finished run's logs show to have gone wrong, as one sentence with a setting to try."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from math import log
from typing import NamedTuple

import numpy as np

from purerl.agents import NAMES
from purerl.core.records import Array
from purerl.core.spaces import Spaces
from purerl.experiments.experiment import Experiment
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.logs import Log
from purerl.training.evaluate import beats
from purerl.workers.job import Checkpoint
from purerl.workers.rating import is_rated

FEWEST_EPISODES = 20
FIRST_EPISODES = 20
"""So many show where training began."""
FEWEST_EVALUATED = 5


class History(NamedTuple):
    """One seed's last checkpoint and its logs."""

    experiment: Experiment
    last: Checkpoint
    episodes: Array
    """Rows of step and return."""
    evaluations: Array
    """Rows of step, mean and deviation, of the return or of `eval.metric`."""
    entropy: Array
    """Rows of step and entropy."""

    @property
    def spaces(self) -> Spaces:
        spaces: Spaces = self.last.state.agent.policy.spaces
        return spaces

    @property
    def returns(self) -> Array:
        return self.episodes[:, 1]


def diagnose(folder: Folder, experiment: Experiment, checkpoints: Mapping[int, Checkpoint]) -> str | None:
    """The first fault, in order of gravity, that any seed shows."""
    if any(is_rated(each.state.agent.policy) for each in checkpoints.values()):
        return None  # every fault is found from returns, and those of self-play say nothing
    episodes = _by_seed(folder.episodes, "step", "return")
    evaluations = _by_seed(folder.evaluations, "step", *experiment.eval.columns)
    entropy = _by_seed(folder.metrics, "step", "entropy")
    histories = {
        seed: History(experiment, checkpoints[seed], episodes[seed], evaluations[seed], entropy[seed])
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


def _no_gradient_step(history: History) -> str | None:
    """purerl's own agents report metrics whenever they learn. Those with replay first fill their buffer."""
    if history.last.has_learned or history.experiment.agent.name not in NAMES:
        return None
    return (
        f"took no gradient step, since its {int(history.last.state.steps):,} steps only began to fill the "
        f"replay buffer: {_longer(history)}"
    )


def _no_reward(history: History) -> str | None:
    returns = history.returns
    if (
        len(returns) < FEWEST_EPISODES // 4
        or np.ptp(returns)
        or (not history.experiment.eval.metric and (history.evaluations[:, 1] > returns[0]).any())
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
    has_other_aims = history.experiment.env.limits or history.experiment.eval.metric  # which may well fall
    if len(evaluations) < 2 or count < FEWEST_EVALUATED or has_other_aims:
        return None
    step, best, best_spread = evaluations[evaluations[:, 1].argmax()]
    _, last, last_spread = evaluations[-1]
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
    if history.experiment.env.limits:  # its best returns may be those that broke them
        return None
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
    early = history.returns[history.episodes[:, 0] <= alive]
    late = history.returns[len(history.returns) // 2 :]
    saw_better = early.max(initial=-np.inf) - late.max() > np.ptp(history.returns) / 4
    if not saw_better and not _no_better_than_random(history):
        return None
    return (
        f"lost its entropy by step {int(alive):,} and stopped exploring: try "
        f"--set agent.entropy_bonus={max(0.02, 4 * bonus):g}, or {_lower_rate(history).removeprefix('try ')}"
    )


def _no_better_than_random(history: History) -> str | None:
    last = history.last
    if last.score is None or last.random is None:
        return None
    if any(beats(score, last.random, errors=1.5) for score in (last.score, last.sampled) if score):
        return None
    return (
        f"did no better than random, with a return of {last.score.mean_return:.5g} where random actions get "
        f"{last.random.mean_return:.5g}: {_longer(history)}, or let purerl tune search the settings"
    )


def _no_better_than_idle(history: History) -> str | None:
    """Its gain over random play is what doing nothing gains, to within a twentieth."""
    last = history.last
    if last.score is None or last.random is None or last.idle is None:
        return None
    score, idle = last.score.mean_return, last.idle.mean_return
    if score - idle > (idle - last.random.mean_return) / 20:
        return None
    return (
        f"did no better than doing nothing, with a return of {score:.5g} where an action of 0 gets "
        f"{idle:.5g}. If the task has a goal, it has only learned to spare the cost of looking for it: "
        f"{_to_explore(history)}"
    )


def _longer(history: History) -> str:
    if history.last.timed_out:
        return "give it more time"
    unit, total, _ = history.experiment.budget
    return f"try --{unit} {5 * total}"


def _to_explore(history: History) -> str:
    config = history.experiment.agent
    is_continuous = not history.spaces.mask_size and not getattr(config, "levels", 0)
    if is_continuous and getattr(config, "noise_correlation", 1) < 0.9:
        return "try --set agent.noise_correlation=0.9"
    if history.spaces.mask_size and hasattr(config, "entropy_bonus"):
        return "try the dqn preset, which holds its random actions for longer"
    return _longer(history)


def _lower_rate(history: History) -> str:
    rate = getattr(history.experiment.agent, "learning_rate", None)
    return f"try --set agent.learning_rate={rate / 3:.2g}" if rate else "try smaller updates"


_FAULTS: Sequence[Callable[[History], str | None]] = (
    _no_gradient_step,
    _no_reward,
    _fell_from_its_best,
    _entropy_gone,
    _no_better_than_random,
    _no_better_than_idle,
)
