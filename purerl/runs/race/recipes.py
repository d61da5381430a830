"""What `auto` tries, and in which order. It sees the spaces and the simulator's speed, and never a name."""

from dataclasses import replace
from math import log10, prod
from typing import Annotated, Any

from pydantic import Field

from purerl.core.numbers import Count, NonNegative
from purerl.core.records import settings
from purerl.core.spaces import Choices, Spaces, has_image, leaves
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment, RaceConfig
from purerl.experiments.overrides import configure
from purerl.policies.actions import decoder

SLOW, VERY_SLOW, USUAL_SPEED = 1000, 100, 10_000
"""Steps a second. From `SLOW` down, a step is worth more gradient steps."""
USUAL_EPISODE = 200
FEW_STEPS = 50_000
"""A budget under this is too small to share, and too small for an on-policy method."""
FEW_FEATURES, MANY_FEATURES, FEW_ENTRIES, IMAGE_BUFFER = 4, 100_000, 20_000, 100_000


@settings
class Recipe:
    """A general preset, with what a race needs to know of it."""

    name: Annotated[str, Field(pattern=r"^[a-z-]+$")]
    words: str
    preset: Annotated[str, Field(pattern=r"^[a-z-]+$")]
    changes: dict[str, Any]
    """Settings of the agent."""
    cycle: Count
    patience: Count
    """The steps that it gets in any case."""
    seconds: NonNegative
    """About how long it computes for each step, beside the simulator."""
    shortest: NonNegative = 0
    """It is passed over if all evaluations so far had shorter episodes than this."""


def _variant(recipe: Recipe, name: str, words: str, **changes: Any) -> Recipe:
    return replace(
        recipe,
        name=f"{recipe.name}-{name}",
        words=f"{recipe.words} {words}",
        changes=recipe.changes | changes,
    )


TABLE = Recipe(
    name="q-learning", words="Q-learning in a table", preset="q-learning", changes={"rollout_steps": 8},
    cycle=200_000, patience=300_000, seconds=1e-5,
)  # fmt: skip
PPO = Recipe(name="ppo", words="PPO", preset="ppo", changes={}, cycle=300_000, patience=150_000, seconds=2e-5)
DQN = Recipe(
    name="dqn", words="DQN", preset="dqn", changes={}, cycle=100_000, patience=100_000, seconds=1.1e-4
)
SAC = Recipe(
    name="sac", words="SAC", preset="sac", changes={}, cycle=100_000, patience=100_000, seconds=2.4e-4
)
SMALL_SAC = Recipe(
    name="sac-small", words="SAC with small networks", preset="sac-small", changes={},
    cycle=8000, patience=30_000, seconds=2e-4,
)  # fmt: skip
MEMORY = Recipe(
    name="ppo-memory", words="PPO with a memory", preset="ppo-memory", changes={},
    cycle=500_000, patience=400_000, seconds=4.5e-5,
)  # fmt: skip
OFFLINE = Recipe(
    name="offline", words="Implicit Q-learning on the log", preset="offline", changes={},
    cycle=16_000, patience=16_000, seconds=1e-3,
)  # fmt: skip
FAR = replace(
    _variant(PPO, "far", "with a long horizon", gamma=0.9999, gae_lambda=0.98, rollout_steps=512),
    shortest=200,
    cycle=500_000,
    patience=300_000,
)
PLAIN_SAC = _variant(SAC, "plain", "with one-step targets", n_steps=1, gamma=0.99, noise_correlations=[0])
NEAR = _variant(PPO, "near", "with a short horizon", gamma=0.9)

TEAM = Recipe(
    name="team",
    words="PPO for a team",
    preset="team",
    changes={},
    cycle=1_000_000,
    patience=500_000,
    seconds=8e-5,
)
TEAMS = (
    TEAM,
    _variant(TEAM, "far", "with a long horizon", gamma=0.995, gae_lambda=0.95),
    _variant(TEAM, "memory", "with a memory", memory=48),
)


def line_up(spaces: Spaces, config: RaceConfig, steps: int | None, *, has_log: bool = False) -> list[Recipe]:
    """The recipes for a task, the likeliest first."""
    is_slow = (config.speed or USUAL_SPEED) <= SLOW
    replay = _with_replay(spaces)
    # Replay learns from fewer steps, and PPO from less arithmetic. Only replay can relabel goals.
    replay_first = is_slow or _are_few(steps) or spaces.goals or spaces.action_numbers
    first = [*replay[:1], PPO] if replay_first and not has_image(spaces.observation) else [PPO, *replay[:1]]
    later = [FAR, *[PLAIN_SAC] * bool(replay), NEAR, MEMORY] if spaces.action_numbers else [MEMORY, FAR, NEAR]
    recipes = [*first, *replay[1:], *later]
    if _fits_a_table(spaces):  # all that a table lacks is a memory
        recipes = [TABLE, *replay, MEMORY, PPO] if is_slow else [TABLE, MEMORY, *replay, PPO]
    if has_log:
        recipes = [*replay[:1], OFFLINE, *(each for each in recipes if each not in replay[:1])]
    recipes = list(TEAMS) if spaces.game else recipes
    if config.gamma is not None:
        recipes = [each for each in recipes if "gamma" not in each.changes]
    if config.memory is not None:
        recipes = [
            each
            for each in recipes
            if each not in ((TABLE, TEAMS[2]) if config.memory else (MEMORY, TEAMS[2]))
        ]
        recipes = [each for each in recipes if not (config.memory and each is PPO)]
    return [_fitted(each, spaces, config, is_slow=is_slow) for each in recipes]


def _with_replay(spaces: Spaces) -> list[Recipe]:
    if not spaces.action_numbers:
        return [DQN]
    if not decoder(spaces, 0).bounded:
        return []
    return [SMALL_SAC, SAC] if spaces.features <= FEW_FEATURES else [SAC]


def _fits_a_table(spaces: Spaces) -> bool:
    parts = [*leaves(spaces.observation), *leaves(spaces.action)]
    counts = [prod(part.counts) for part in parts if isinstance(part, Choices)]
    return len(counts) == len(parts) and prod(counts) <= FEW_ENTRIES and not spaces.goals


def _fitted(recipe: Recipe, spaces: Spaces, config: RaceConfig, *, is_slow: bool) -> Recipe:
    """With the user's own settings, and with those that the simulator's speed or size calls for."""
    changes, seconds = dict(recipe.changes), recipe.seconds
    changes |= {} if config.gamma is None else {"gamma": config.gamma}
    changes |= {"memory": config.memory} if config.memory else {}
    if recipe.preset.startswith(("dqn", "sac")):
        changes |= {"buffer_size": IMAGE_BUFFER} if has_image(spaces.observation) else {}
        if is_slow:
            changes, seconds = changes | {"updates_per_step": 1}, 4 * seconds
    if recipe.preset.startswith("ppo") and spaces.features > MANY_FEATURES:
        changes |= {"envs": 1, "rollout_steps": 128, "batch_size": 128}
    return replace(recipe, changes=changes, seconds=seconds)


def _are_few(steps: int | None) -> bool:
    return steps is not None and steps < FEW_STEPS


def settled(experiment: Experiment, source: Source, cores: int) -> Experiment:
    """The experiment with all that is measured as a setting, so that the clock steers nothing after this."""
    config = experiment.agent
    assert isinstance(config, RaceConfig)
    speed = config.speed or rough_speed(
        source.habits.step_seconds + source.habits.reset_seconds / USUAL_EPISODE, source.spaces
    )
    is_scarce = speed <= VERY_SLOW or _are_few(experiment.steps) or experiment.env.copies == 1
    changes = {"agent.speed": speed, "agent.lanes": config.lanes or (1 if is_scarce else max(2, cores))}
    return configure(experiment, changes)


def rough_speed(step_seconds: float, spaces: Spaces) -> float:
    """A simulator's steps a second, so coarse that another measurement nearly always gives the same.

    Most quick simulators take about 5 µs for each number that they show. Only one that takes far longer
    gets a speed from the clock, which is then a power of ten.
    """
    numbers = sum(prod(leaf.shape) for leaf in leaves(spaces.observation))
    usual = 5e-6 * min(max(numbers, 3), 20)
    if step_seconds < 5 * usual:
        return round(1 / usual)
    return float(10 ** round(-log10(step_seconds)))
