"""The report's experiments as data: which runs each needs, and its claims as functions of their results."""

from collections.abc import Callable, Mapping
from math import log
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from purerl.analysis.statistics import FEWEST_SEEDS, Estimate, bootstrap, mean, proportion
from purerl.core.records import Array, settings

PERFECT, LATE, FULL_RUN = 200, 500, 2500
BITS = 1 / log(2)
"""Entropy is logged in nats; the report gives it in bits."""


class Arm(NamedTuple):
    """One run: a preset with some settings changed."""

    label: str
    preset: str
    changes: Mapping[str, Any]
    seeds: int = 30


_AS_RUN: dict[str, Any] = {"agent.activation": "relu"}
"""The report says sigmoid, but the history of its code shows that its PPO results came from ReLU."""
_LIKE_PPO: dict[str, Any] = {"agent.gamma": 0.99, "agent.hidden": [20]}
"""The report's REINFORCE and PPO differ in these too. The fair control is REINFORCE with PPO's."""
ARMS = {
    "q-learning": Arm("Q-learning", "cartpole-q", {}, seeds=5),
    "momentum": Arm(
        "REINFORCE, Momentum", "cartpole-reinforce", {"agent.optimizer": {"name": "momentum", "beta": 0.7}}
    ),
    "rmsprop": Arm("REINFORCE, RMSProp", "cartpole-reinforce", {"agent.optimizer": "rmsprop"}),
    "adam": Arm("REINFORCE, Adam", "cartpole-reinforce", {}),
    "ppo": Arm("PPO as written, with sigmoid", "cartpole-ppo-classic", {}),
    "control": Arm("Fair control, with sigmoid", "cartpole-reinforce", _LIKE_PPO),
    "ppo-relu": Arm("PPO as run, with ReLU", "cartpole-ppo-classic", _AS_RUN),
    "control-relu": Arm("Fair control, with ReLU", "cartpole-reinforce", _LIKE_PPO | _AS_RUN),
    "ant": Arm(
        "The report's Ant",
        "ant-ppo-classic",
        {**_AS_RUN, "eval.sample": True, "log.keep_every_episodes": 1000},
        seeds=1,
    ),
}
STUDIES = {
    "q-learning": ("q-learning",),
    "optimizers": ("momentum", "rmsprop", "adam"),
    "reinforce-vs-ppo": ("adam", "ppo-relu", "control-relu", "ppo", "control"),
    "ant": ("ant",),
}
AUTHORS_ANT = {1000: 1.0, 3000: 1.5, 5000: 5.0, 7000: 10.1, 10_000: 13.3, 20_000: 14.7, 29_000: 19.7}
"""Metres by episode, in the one run published at github.com/frandelgado/mytorch."""


class Results(NamedTuple):
    """One run's logs. `lengths` and `entropy` (in bits) are `[seeds, episodes]`."""

    lengths: Array
    entropy: Array
    best_score: Array


class Finding(NamedTuple):
    measure: str
    estimate: Estimate
    holds: bool | None
    """None where the interval lies on both sides."""


Runs: TypeAlias = Mapping[str, Results]


class Claim(NamedTuple):
    study: str
    text: str
    episodes: int
    """How long the runs must be for it to be judged."""
    test: Callable[[Runs], Finding]


def _positive(measure: str, estimate: Estimate) -> Finding:
    return Finding(measure, estimate, True if estimate.low > 0 else False if estimate.high < 0 else None)


def _exceeds(measure: str, a: Array, b: Array, statistic: Callable[[Array], Array] = mean) -> Finding:
    return _positive(measure, bootstrap(lambda x, y: statistic(x) - statistic(y), a, b))


def _every(measure: str, successes: Array) -> Finding:
    return Finding(measure, proportion(successes), bool(successes.all()))


def _late(per_episode: Array) -> Array:
    return per_episode[:, -LATE:]


def _spread(x: Array) -> Array:
    return np.asarray(x.std(axis=-1, ddof=1))


def _ends_higher(a: str, b: str) -> Callable[[Runs], Finding]:
    return lambda runs: _exceeds(
        f"late length, {a} − {b}", mean(_late(runs[a].lengths)), mean(_late(runs[b].lengths))
    )


def _settles(arm: str, by: int) -> Callable[[Runs], Finding]:
    def test(runs: Runs) -> Finding:
        lengths = runs[arm].lengths
        gap = mean(lengths[:, by - 50 : by]) - 0.9 * mean(_late(lengths))
        return _positive(
            f"length over episodes {by - 49} to {by}, less 90% of the late length", bootstrap(mean, gap)
        )

    return test


def _best_is_perfect(arm: str) -> Callable[[Runs], Finding]:
    return lambda runs: _every(
        "share of runs whose best greedy evaluation is 200", runs[arm].best_score >= PERFECT
    )


def _q_solves(runs: Runs) -> Finding:
    reached = runs["q-learning"].lengths[:, :220].max(axis=1) >= PERFECT
    return _every("share of runs with a 200-step episode among their first 220", reached)


def _rmsprop_spreads_less(runs: Runs) -> Finding:
    momentum, rmsprop = (mean(_late(runs[arm].lengths)) for arm in ("momentum", "rmsprop"))
    return _exceeds("s.d. of late length across seeds, momentum − rmsprop", momentum, rmsprop, _spread)


def _ppo_is_steadier(runs: Runs) -> Finding:
    adam, ppo = (_spread(_late(runs[arm].lengths)) for arm in ("adam", "ppo-relu"))
    return _exceeds("s.d. of late length within a run, adam − ppo-relu", adam, ppo)


def _ppo_has_more_entropy(runs: Runs) -> Finding:
    ppo, adam = (mean(_late(runs[arm].entropy)) for arm in ("ppo-relu", "adam"))
    return _exceeds("late entropy in bits, ppo-relu − adam", ppo, adam)


def _entropy_keeps_falling(runs: Runs) -> Finding:
    entropy = runs["adam"].entropy
    fall = mean(_late(entropy[:, :-LATE])) - mean(_late(entropy))
    return _positive(
        "entropy in bits over the 500 episodes before, less the late entropy", bootstrap(mean, fall)
    )


CLAIMS = (
    Claim("q-learning", "Every run reaches 200 steps within about 200 episodes", 220, _q_solves),
    Claim("optimizers", "RMSProp beats Momentum", FULL_RUN, _ends_higher("rmsprop", "momentum")),
    Claim("optimizers", "RMSProp has less spread than Momentum", FULL_RUN, _rmsprop_spreads_less),
    Claim("optimizers", "Adam beats RMSProp", FULL_RUN, _ends_higher("adam", "rmsprop")),
    Claim("reinforce-vs-ppo", "PPO settles by 500 episodes", FULL_RUN, _settles("ppo-relu", 500)),
    Claim("reinforce-vs-ppo", "REINFORCE settles by 1,500 episodes", FULL_RUN, _settles("adam", 1500)),
    Claim("reinforce-vs-ppo", "PPO ends higher than REINFORCE", FULL_RUN, _ends_higher("ppo-relu", "adam")),
    Claim(
        "reinforce-vs-ppo",
        "PPO ends higher than the fair control",
        FULL_RUN,
        _ends_higher("ppo-relu", "control-relu"),
    ),
    Claim("reinforce-vs-ppo", "PPO ends steadier", FULL_RUN, _ppo_is_steadier),
    Claim("reinforce-vs-ppo", "PPO ends with more entropy", FULL_RUN, _ppo_has_more_entropy),
    Claim("reinforce-vs-ppo", "REINFORCE's entropy keeps falling", FULL_RUN, _entropy_keeps_falling),
    Claim(
        "reinforce-vs-ppo",
        "Every PPO run's best checkpoint reaches 200",
        FULL_RUN,
        _best_is_perfect("ppo-relu"),
    ),
    Claim(
        "reinforce-vs-ppo",
        "Every REINFORCE run's best checkpoint reaches 200",
        FULL_RUN,
        _best_is_perfect("adam"),
    ),
)


@settings
class Verdict:
    """Whether one of the report's claims holds."""

    study: str
    claim: str
    verdict: str
    """One of: holds, does not hold, too close to call, cannot judge."""
    measure: str
    """What the numbers are, or why there are none."""
    value: float | None = None
    low: float | None = None
    high: float | None = None


def judge(claim: Claim, runs: Runs) -> Verdict:
    seeds, episodes = runs[STUDIES[claim.study][0]].lengths.shape
    if seeds < FEWEST_SEEDS or episodes < claim.episodes:
        need = f"needs {FEWEST_SEEDS} seeds and {claim.episodes:,} episodes, not {seeds} and {episodes:,}"
        return Verdict(study=claim.study, claim=claim.text, verdict="cannot judge", measure=need)
    measure, estimate, holds = claim.test(runs)
    verdict = "too close to call" if holds is None else "holds" if holds else "does not hold"
    return Verdict(
        study=claim.study, claim=claim.text, verdict=verdict, measure=measure, **estimate._asdict()
    )
