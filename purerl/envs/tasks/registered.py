"""The built-in tasks as Gymnasium environments. Each control task is Gymnasium's own, step for step."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from purerl.core.games import spaces_of
from purerl.core.records import Array
from purerl.envs.spaces import GameSpace, gymnasium_space
from purerl.envs.tasks import acrobot, ant, cartpole, connect_four, mountain_car, pendulum
from purerl.envs.tasks.control import Task

TASKS = {
    "purerl/CartPole-v0": cartpole.TASK,
    "purerl/CartPole-v1": cartpole.TASK,
    "purerl/Pendulum-v1": pendulum.TASK,
    "purerl/Acrobot-v1": acrobot.TASK,
    "purerl/MountainCar-v0": mountain_car.DISCRETE,
    "purerl/MountainCarContinuous-v0": mountain_car.CONTINUOUS,
}


_ONLY_SLOT = np.arange(1)


class ControlEnv(gymnasium.Env[Array, Any]):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    _task: ClassVar[Task]

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": self._task.steps_a_second}
        self.observation_space = gymnasium_space(self._task.spaces.observation)
        self.action_space = gymnasium_space(self._task.spaces.action)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._task.first_state(self.np_random)
        return self._task.observe(self.state), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._task.spaces.action_numbers:  # one that is too large is clipped
            fits = np.shape(action) == self.action_space.shape
        else:
            fits = self.action_space.contains(action)
        if not fits:
            raise ValueError(f"the action should be one of {self.action_space}, not {action!r}")
        self.state, reward, ended = self._task.step(self.state, np.asarray(action))
        return self._task.observe(self.state), float(reward), bool(ended), False, {}

    def render(self) -> Any:
        from PIL import Image, ImageDraw

        if self.render_mode is None:
            return None
        pen = ImageDraw.Draw(image := Image.new("RGB", (600, 300), "white"))
        for points, colour, width in self._task.picture(self.state):
            pen.line([(300 + 100 * x, 150 - 100 * y) for x, y in points], colour, round(100 * width))
        return np.array(image)


class CartPoleEnv(ControlEnv):
    _task = cartpole.TASK


class PendulumEnv(ControlEnv):
    _task = pendulum.TASK


class AcrobotEnv(ControlEnv):
    _task = acrobot.TASK


class MountainCarEnv(ControlEnv):
    _task = mountain_car.DISCRETE


class MountainCarContinuousEnv(ControlEnv):
    _task = mountain_car.CONTINUOUS


class AntEnv(gymnasium.Env[Array, Array]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, reward: str = "full") -> None:
        self.observation_space = gymnasium_space(ant.SPACES.observation)
        self.action_space = gymnasium_space(ant.SPACES.action)
        self.render_mode, self._ants = render_mode, ant.Ants(1, reward=reward)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        [observation] = self._ants.place(_ONLY_SLOT, ant.random_pose(self.np_random)[None])
        return observation, dict(self._ants.info(0))

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observation, reward, fallen, _, _ = self._ants.step(_ONLY_SLOT, np.reshape(action, (1, 8)))
        return observation[0], float(reward[0]), bool(fallen[0]), False, dict(self._ants.info(0))

    def render(self) -> Any:
        return None if self.render_mode is None else self._ants.engines[0].picture(400, 300)

    def close(self) -> None:
        self._ants.close()


class ConnectFourEnv(gymnasium.Env[Array, Any]):
    """Both players in one row, as `purerl.core.games` describes it."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.observation_space = GameSpace(connect_four.GAME)
        self.action_space = gymnasium_space(spaces_of(connect_four.GAME).action)
        self.render_mode, self._boards = render_mode, connect_four.Boards(1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        [row], [mask] = self._boards.reset(_ONLY_SLOT, _ONLY_SLOT)
        return row, {"action_mask": mask}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        [row], _, [over], _, masks = self._boards.step(_ONLY_SLOT, np.array([action]))
        assert masks is not None
        return row, 0.0, bool(over), False, {"action_mask": masks[0], **self._boards.info(0)}

    def render(self) -> Any:
        return None if self.render_mode is None else self._boards.picture(0)
