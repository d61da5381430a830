"""One task, with any kinds of observation and action, in each form that purerl accepts."""

from functools import partial
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import purerl

OBSERVATIONS = {
    "numbers": lambda: spaces.Box(-1, 1, (3,)),
    "a choice": lambda: spaces.Discrete(4, start=1),
    "nested": lambda: spaces.Dict(
        a=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]), b=spaces.Box(0, 9, (2, 2))
    ),
    "an image": lambda: spaces.Box(0, 255, (8, 8, 1), np.uint8),
}
ACTIONS = {
    "a choice": lambda: spaces.Discrete(3, start=-1),
    "choices": lambda: spaces.MultiDiscrete([2, 3]),
    "numbers": lambda: spaces.Box(-2, 2, (2,)),
    "mixed": lambda: spaces.Dict(mode=spaces.Discrete(3), power=spaces.Box(0, 1, (1,))),
}
CHOICES = {"a choice": 3, "choices": 5, "numbers": 0, "mixed": 3}


class Kind(NamedTuple):
    observation: str
    action: str
    masks: bool
    goals: bool


class Task(gymnasium.Env):
    """All that it shows, pays and allows follows from its seed and its actions. It ends in both ways."""

    def __init__(self, observation, action, masks, goals):
        self.shown, self.action_space = OBSERVATIONS[observation](), ACTIONS[action]()
        self.flags, self.goals, place = CHOICES[action] * masks, goals, spaces.Box(0, 2, (1,))
        parts = {"observation": self.shown, "achieved_goal": place, "desired_goal": place}
        self.observation_space = spaces.Dict(parts) if goals else self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown.seed(int(self.np_random.integers(2**31)))
        self.t, (self.place, self.goal) = 0, np.float32(self.np_random.integers(3, size=(2, 1)))
        return self.show()

    def show(self):
        seen = self.shown.sample()
        if self.goals:
            seen = {"observation": seen, "achieved_goal": self.place, "desired_goal": self.goal}
        barred = self.np_random.integers(self.flags or 1)
        return seen, {"action_mask": np.arange(self.flags) != barred} if self.flags else {}

    def step(self, action):
        assert self.action_space.contains(action)
        numbers = spaces.flatten(self.action_space, action)
        effort = float(numbers @ np.arange(1, len(numbers) + 1))
        self.t, self.place = self.t + 1, (self.place + round(effort)) % 3
        reward = float(self.compute_reward(self.place, self.goal, {})) if self.goals else effort
        seen, info = self.show()
        return seen, reward, bool(self.np_random.random() < 0.15), self.t == 6, info | {"cost": abs(effort)}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.float32(np.abs(achieved_goal - desired_goal).sum(axis=-1) > 0.5)


class OldTask:
    """With `seed()`, a `reset` that gives no info, and a `step` that gives four values."""

    def __init__(self, **kind):
        self.task, self.next_seed = Task(**kind), None
        self.observation_space, self.action_space = self.task.observation_space, self.task.action_space
        self.compute_reward = self.task.compute_reward

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        seen, self.told = self.task.reset(seed=self.next_seed)
        return seen

    def step(self, action):
        seen, reward, terminated, truncated, self.told = self.task.step(action)
        info = {"TimeLimit.truncated": truncated and not terminated, "cost": self.told["cost"]}
        return seen, reward, terminated or truncated, info

    def action_masks(self):
        return self.told.get("action_mask")


class Tasks(purerl.Simulator):
    num_envs = 2

    def __init__(self, **kind):
        self.tasks, self.infos = [Task(**kind) for _ in range(self.num_envs)], {}
        self.observation_space, self.action_space = (
            self.tasks[0].observation_space,
            self.tasks[0].action_space,
        )
        self.compute_reward = self.tasks[0].compute_reward

    def batch(self, seen, infos):
        space = self.observation_space
        masks = np.array([info["action_mask"] for info in infos]) if "action_mask" in infos[0] else None
        return concatenate(space, seen, create_empty_array(space, len(seen))), masks

    def reset(self, slots, seeds):
        begun = [self.tasks[slot].reset(seed=int(seed)) for slot, seed in zip(slots, seeds, strict=True)]
        return self.batch(*zip(*begun, strict=True))

    def step(self, slots, actions):
        each = iterate(gymnasium.vector.utils.batch_space(self.action_space, len(slots)), actions)
        steps = [self.tasks[slot].step(action) for slot, action in zip(slots, each, strict=True)]
        seen, *numbers, infos = zip(*steps, strict=True)
        observations, masks = self.batch(seen, infos)
        self.infos |= dict(zip(slots, infos, strict=True))
        return purerl.Outcome(observations, *map(np.array, numbers), masks)

    def info(self, slot):
        return self.infos[slot]


def wrapped(**kind):
    return gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.Wrapper(Task(**kind)))


def vector(mode, form, **kind):
    """A bare SyncVectorEnv is stepped row by row. The other forms are stepped as a whole."""
    rows = (AsyncVectorEnv if form == "async" else SyncVectorEnv)(
        [partial(Task, **kind)] * 2, autoreset_mode=mode
    )
    return RecordEpisodeStatistics(rows) if form == "wrapped" else rows


gymnasium.register("Presented-v0", f"{__name__}:Task")

SINGLE = {name: {"id": f"{__name__}:{name}"} for name in ("Presented-v0", "wrapped", "OldTask")}
BATCHED = {"Simulator": {"id": f"{__name__}:Tasks"}} | {
    f"{form} {mode}": {"id": f"{__name__}:vector", "kwargs": {"mode": mode, "form": form}}
    for form in ("bare", "wrapped", "async")
    for mode in ("NextStep", "SameStep", "Disabled")
}
