"""A goal task, in the forms that hindsight must cope with."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward

CELLS, TOLL, BONUS = 12, 4.0, 7.0
MOVES = -1, 1, -3, 3


def goal_space(part):
    return spaces.Dict(achieved_goal=part, desired_goal=part)


class Lane(gymnasium.Env):
    """Reach a cell in moves of one or three. Each step pays −1 until then."""

    observation_space, action_space = goal_space(spaces.Box(0, CELLS, (1,))), spaces.Discrete(4)

    def shown(self, cell):
        return np.float32([cell])

    def observe(self):
        return {"achieved_goal": self.shown(self.cell), "desired_goal": self.shown(self.goal)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.cell, self.goal), self.t = self.np_random.choice(CELLS, 2, replace=False), 0
        return self.observe(), {}

    def step(self, action):
        self.cell, self.t = np.clip(self.cell + MOVES[action], 0, CELLS - 1), self.t + 1
        there, toll = bool(self.cell == self.goal), TOLL * (action > 1)
        return self.observe(), self.paid(there, toll), there, self.t == 8, {"toll": toll}

    def paid(self, there, toll):
        return there - 1.0

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (np.abs(achieved_goal - desired_goal).sum(axis=-1) > 0.5)


class TollInStep(Lane):
    def paid(self, there, toll):
        return there - 1.0 - toll


class TollFromInfo(TollInStep):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, desired_goal, info) - info["toll"]


class BonusInStep(Lane):
    def paid(self, there, toll):
        return (1 + BONUS) * there - 1.0


class DictGoals(Lane):
    observation_space = goal_space(spaces.Dict(cell=spaces.Box(0, CELLS, (1,))))

    def shown(self, cell):
        return {"cell": super().shown(cell)}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal["cell"], desired_goal["cell"], info)


class TollInWrapper(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest, info = self.env.step(action)
        return observation, reward - info["toll"], *rest, info


class Shaped(Lane):
    def paid(self, there, toll):
        return there - 1.0 - abs(self.cell - self.goal)


class Needy(Lane):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return info["effort"]


class Indifferent(Lane):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0


def with_goals(change):
    def changed(seen):
        return {name: change(goal) for name, goal in seen.items()}

    return TransformObservation(Lane(), changed, goal_space(spaces.Box(-200, 200, (1,))))


def with_rewards(change, task=Lane):
    return TransformReward(task(), change)


class BonusAndToll(Lane):
    def paid(self, there, toll):
        return (1 + BONUS) * there - 1.0 - toll


class ShapedWithToll(Lane):
    def paid(self, there, toll):
        return there - 1.0 - toll - 0.1 * abs(self.cell - self.goal)


class Pointing(Lane):
    observation_space = spaces.Dict({**Lane.observation_space, "way": spaces.Box(-CELLS, CELLS, (1,))})

    def observe(self):
        return super().observe() | {"way": np.float32([self.goal - self.cell])}


class ToldOfSuccess(Lane):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, desired_goal, info) + info.get("is_success", 0)


class NextGoal(Lane):
    def step(self, action):
        _, reward, there, cut, info = super().step(action)
        self.goal = (self.goal + 5 * there) % CELLS
        return self.observe(), reward, False, cut, info
