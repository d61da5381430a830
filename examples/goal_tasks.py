"""Two tasks that pay only at their goal. The agents with a buffer relabel goals by themselves.

purerl run dqn --env goal_tasks:BitFlip --steps 200000
purerl run sac --env goal_tasks:Point --steps 50000
"""

import gymnasium
import numpy as np
from gymnasium import spaces


class GoalTask(gymnasium.Env):
    """Each step pays −1 unless it reaches the goal, which ends the episode."""

    def __init__(self, goals, limit):
        self.observation_space = spaces.Dict(achieved_goal=goals, desired_goal=goals)
        self.limit = limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal, self.steps = self.anywhere(), self.anywhere(), 0
        return self.observe(), {}

    def step(self, action):
        self.place, self.steps = self.moved(action), self.steps + 1
        solved = bool(self.compute_terminated(self.place, self.goal, {}))
        return self.observe(), solved - 1.0, solved, self.steps == self.limit, {"solved": solved}

    def observe(self):
        return {"achieved_goal": self.place, "desired_goal": self.goal}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0


class BitFlip(GoalTask):
    """Flip one bit a step, until all of them match the goal's."""

    def __init__(self, bits=15):
        super().__init__(spaces.MultiBinary(bits), limit=bits)
        self.action_space = spaces.Discrete(bits)

    def anywhere(self):
        return self.np_random.integers(2, size=self.limit, dtype=np.int8)

    def moved(self, action):
        return self.place ^ (np.arange(self.limit) == action)

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1)


class Point(GoalTask):
    """Steer a point across a square, by up to 0.1 a step, to within 0.05 of the goal."""

    def __init__(self):
        super().__init__(spaces.Box(-1, 1, (2,)), limit=50)
        self.action_space = spaces.Box(-1, 1, (2,))

    def anywhere(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)

    def moved(self, action):
        return np.clip(self.place + 0.1 * action, -1, 1)

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.05
