"""Finding out whether a task's goals can be relabelled rightly, and how.

A short trial listens to the steps of the layer that owns `compute_reward`. It then plays them again as if
each had reached its goal, which shows what the wrappers above that layer make of other goals and rewards.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from purerl.core.keys import generators
from purerl.core.nesting import rows_of
from purerl.core.records import Array
from purerl.core.spaces import Group, Spaces
from purerl.envs.adapters.checked import Checked
from purerl.envs.adapters.values import flattener
from purerl.envs.attributes import layers
from purerl.envs.goals import Relabelling, Unfit, owner_of, within_reach
from purerl.envs.spaces import in_double, record_of
from purerl.policies.random_policy import RandomPolicy

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
STEPS, LONGEST_EPISODE = 60, 12
TELLING, EXACT = 0.9, 0.9999
"""Correlations which show that a reward follows the goal, and that a number is computed from it."""


class _Steps(NamedTuple):
    """The trial's steps as the agent sees them."""

    before: Array
    after: Array
    reward: Array
    action: Array
    infos: list[Mapping[str, Any]]


def find_relabelling(simulator: Checked, *, repeats: bool) -> Relabelling:
    """Raises `Unfit` with the reason, if there is no right way."""
    with within_reach(simulator) as simulator:
        spaces, owner = simulator.spaces, owner_of(simulator.envs[0])
        (achieved, desired), is_batched = spaces.goals, hasattr(owner, "num_envs")
        if is_batched and len(layers(simulator.envs[0])) > 1:
            raise Unfit("what the wrappers of a batched environment do to goals cannot be checked")
        with _listening(None if is_batched else owner) as told:
            real = _play(simulator)
        assert isinstance(spaces.observation, Group)
        how = Relabelling(spaces.observation.parts[spaces.observation.keys.index(ACHIEVED)])
        got, wanted, paid = real.after[:, achieved], real.after[:, desired], real.reward
        if not is_batched:
            if len(told) != STEPS:
                raise Unfit("a wrapper takes several steps at once, and compute_reward judges only one")
            how = _with_units(how, owner, told, got, wanted)
            paid = np.array([each[1] for each in told], float).ravel()
        how = _with_methods(how, owner, got, wanted, real.infos)
        numbers = np.array([how.numbers_of(info) for info in real.infos])
        judged, best = (how.ask(owner, "compute_reward", got, goal, numbers) for goal in (wanted, got))
        _require_agreement(paid - judged, judged, best, real, spaces)
        _require_goal_in_one_place(how, numbers, real, spaces)
        if is_batched or (not repeats and how.units is None and np.allclose(real.reward, paid)):
            return how
        if not repeats:
            raise Unfit("its steps do not repeat, so what its wrappers do to goals cannot be checked")
        with _listening(owner, gains=best - judged):
            arriving = _play(simulator)
        expected = real.after.copy()
        expected[:, desired] = got
        if not np.allclose(arriving.after, expected, atol=1e-6):
            raise Unfit(
                "a wrapper shows the desired goal otherwise than the achieved one, or in other parts too"
            )
        gain, shown_gain = best - judged, arriving.reward - real.reward
        scale = float(f"{gain @ shown_gain / (gain @ gain):.6g}")
        if not scale or not np.allclose(shown_gain, scale * gain, atol=1e-4 * np.abs(shown_gain).max()):
            raise Unfit("a wrapper changes the reward by more than a factor and a term that ignores the goal")
        return how._replace(reward_scale=scale)


def _play(simulator: Checked) -> _Steps:
    """The same random steps each time."""
    policy, slot, steps, over = RandomPolicy(spaces=simulator.spaces), np.arange(1), [], True
    simulator.turns.active = True
    for t, noise in enumerate(policy.noise(generators(0)[0], (STEPS, 1))):
        if over or t % LONGEST_EPISODE == 0:
            before, mask = simulator.reset(slot, np.array([t]))
        action = policy.choose(before, noise=noise, mask=mask)
        after, reward, terminated, truncated, mask = simulator.step(slot, policy.for_env(action))
        steps.append((before[0], after[0], reward[0], action[0], dict(simulator.info(0))))
        before, over = after, bool(terminated[0] or truncated[0])
    *columns, infos = zip(*steps, strict=True)
    befores, afters, rewards, actions = (np.array(column, float) for column in columns)
    return _Steps(befores, afters, rewards, actions, list(infos))


@contextmanager
def _listening(owner: Any, gains: Array | None = None) -> Iterator[list[tuple[Any, Any]]]:
    """Notes each observation and reward of the owner's. With `gains`, each step seems to reach its goal."""
    told: list[tuple[Any, Any]] = []
    if owner is None:
        yield told
        return

    def step(action: Any) -> Any:
        observation, reward, *rest = original(action)
        if gains is not None:
            observation = {**observation, DESIRED: deepcopy(observation[ACHIEVED])}
            reward = reward + gains[len(told)]
        told.append(deepcopy((observation, reward)))
        return observation, reward, *rest

    original, owner.step = owner.step, step
    try:
        yield told
    finally:
        owner.step = original


def _with_units(
    how: Relabelling, owner: Any, told: list[tuple[Any, Any]], got: Array, wanted: Array
) -> Relabelling:
    """A wrapper may scale and shift each number of a goal."""
    try:
        space = record_of(owner.observation_space[ACHIEVED], "A goal")
        flatten = flattener(in_double(space))
        own = np.array([flatten(seen[name]) for name in (ACHIEVED, DESIRED) for seen, _ in told], float)
    except (LookupError, TypeError, ValueError):
        raise Unfit("the layer that has compute_reward does not show these goals itself") from None
    if own.shape == (shown := np.concatenate([got, wanted])).shape and np.array_equal(own, shown):
        return how._replace(space=space if np.array_equal(own, own.astype(np.float32)) else in_double(space))
    if own.shape == shown.shape:
        spread = shown.var(axis=0)
        covariance = ((own - own.mean(axis=0)) * (shown - shown.mean(axis=0))).mean(axis=0)
        slope = np.divide(covariance, spread, out=np.ones_like(spread), where=spread > 1e-12 * shown[0] ** 2)
        offset, error = (own - slope * shown).mean(axis=0), 1e-4 * np.abs(own).max(axis=0)
        if (np.abs(slope * shown + offset - own) <= error).all():
            is_whole = (own == np.rint(own)).all(axis=0)
            return how._replace(space=space, units=np.array([slope, offset, 0.01 * is_whole]))
    raise Unfit("a wrapper changes the goals by more than their units")


class _Noting(dict[str, Any]):
    """An `info` that notes which of its keys are asked for."""

    def __init__(self, info: Mapping[str, Any], asked: set[str]) -> None:
        super().__init__(info)
        self._asked = asked

    def __getitem__(self, key: str) -> Any:
        self._asked.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._asked.add(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def _with_methods(
    how: Relabelling, owner: Any, got: Array, wanted: Array, infos: list[Mapping[str, Any]]
) -> Relabelling:
    """Which methods work, what they read of `info`, and whether they take a batch."""
    got, wanted, infos = np.concatenate([got, got]), np.concatenate([wanted, got]), infos + infos
    goals, asked, answers = (how.goals_of(got), how.goals_of(wanted)), set[str](), {}
    for name in ("compute_reward", "compute_terminated"):
        method = getattr(owner, name, None)
        try:
            each = (
                [method(*rows_of(goals, row), _Noting(info, asked)) for row, info in enumerate(infos)]
                if method
                else []
            )
            answers[name] = np.array(each, float).reshape(len(infos))
        except Exception as error:
            if name == "compute_reward" or (method and not isinstance(error, NotImplementedError)):
                raise Unfit(f"{name} failed on a real step, with {error!r}") from None
    reads = []
    for key in sorted(asked, key=str):
        values = [np.asarray(info[key]) for info in infos if key in info] or [np.zeros(())]
        if any(value.dtype.kind not in "biuf" or value.shape != values[0].shape for value in values):
            raise Unfit(f"compute_reward reads info[{key!r}], which is not numbers of one shape")
        dtype = np.result_type(*(value.dtype for value in values))
        reads.append((key, values[0].shape, "bool" if dtype.kind == "b" else "float64"))
    how = how._replace(reads=tuple(reads))
    numbers, methods = np.array([how.numbers_of(info) for info in infos]), dict.fromkeys(answers, False)
    for name, expected in answers.items():
        for takes_batches in (True, False):
            with suppress(Exception):
                tried = how._replace(methods={name: takes_batches})
                if np.allclose(tried.ask(owner, name, got, wanted, numbers), expected):
                    methods[name] = takes_batches
                    break
        else:
            raise Unfit(f"{name} needs more than the goals and the numbers in info")
    return how._replace(methods=methods)


def _require_agreement(beyond: Array, judged: Array, best: Array, real: _Steps, spaces: Spaces) -> None:
    """What `step` pays beyond `compute_reward` is kept under any goal, so it must not follow the goal."""
    if np.array_equal(judged, best):
        raise Unfit("compute_reward paid the same whether or not a goal was reached")
    choices, numbers = np.split(real.action, [len(spaces.action_counts)], axis=1)
    flags = [part[:, None] == np.unique(part) for part in choices.T]
    constant = np.ones((STEPS, 1))
    costs = np.hstack([constant, *flags, numbers**2, np.abs(numbers)])  # which could hide the goal's part
    for known in (constant, costs)[: 1 + (costs.shape[1] < STEPS / 2)]:
        if np.ptp(rest := _unexplained(beyond, known)) <= 1e-5 * np.abs(judged).max():
            return
        for measure in (*_distances(real, spaces), best - judged):
            if len(np.unique(measure)) > 2 and _follows(rest, _unexplained(measure, known), TELLING):
                raise Unfit("step pays for nearing the goal in a way that compute_reward does not")


def _require_goal_in_one_place(how: Relabelling, numbers: Array, real: _Steps, spaces: Spaces) -> None:
    """Only `desired_goal` is replaced, so nothing else that is shown or read may be computed from it."""
    (achieved, desired), distances = spaces.goals, _distances(real, spaces)
    if any(key in ("is_success", "success") for key, *_ in how.reads):
        raise Unfit("compute_reward reads from info whether the real goal was reached")
    goal_varies = len(np.unique(real.after[:, desired], axis=0)) > 2
    rest = np.delete(real.after, np.r_[achieved, desired], axis=1)
    for what, columns in (("the info that compute_reward reads", numbers), ("the observation", rest)):
        found = goal_varies and any(_follows(columns, measure, EXACT).any() for measure in distances)
        for got, wanted in zip(real.after[:, achieved].T, real.after[:, desired].T, strict=True):
            known = np.column_stack([np.ones(STEPS), got])
            if len(np.unique(wanted)) > 2:
                found |= bool(
                    _follows(_unexplained(columns, known), _unexplained(wanted, known), EXACT).any()
                )
        if found:
            raise Unfit(f"another part of {what} is computed from the real goal")


def _distances(real: _Steps, spaces: Spaces) -> tuple[Array, ...]:
    """Ways to measure how far each step ends from its goal, or how much nearer it came."""
    before, after = (each[:, spaces.goals[0]] - each[:, spaces.goals[1]] for each in real[:2])
    was, now = np.linalg.norm(before, axis=1), np.linalg.norm(after, axis=1)
    return tuple(
        each for each in (now, now**2, np.abs(after).sum(axis=1), was - now) if len(np.unique(each)) > 3
    )


def _unexplained(values: Array, known: Array) -> Array:
    """What is left of `values` after the best linear fit to the columns of `known`. Rounding is left as 0."""
    rest = values - known @ np.linalg.lstsq(known, values)[0]
    return np.asarray(rest * (np.abs(rest).max(axis=0) > 1e-6 * np.abs(values).max(axis=0)))


def _follows(columns: Array, measure: Array, correlation: float) -> Array:
    """For each column, whether its correlation with the measure is stronger than this."""
    x, y = columns - columns.mean(axis=0), measure - measure.mean()
    return np.asarray(np.abs(y @ x) > correlation * np.linalg.norm(y) * np.linalg.norm(x, axis=0))
