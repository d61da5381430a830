"""The built-in tasks as single Gymnasium environments, for any library to use."""

from typing import Any

import gymnasium
import numpy as np

from purerl.core.records import Array
from purerl.envs import ant, cartpole
from purerl.envs.spaces import gymnasium_space

ANT = "purerl/Ant-v0"
TIME_LIMITS = {"purerl/CartPole-v0": 200, "purerl/CartPole-v1": 500, ANT: 1000}
_ONLY_SLOT = np.arange(1)


class CartPoleEnv(gymnasium.Env[Array, Any]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.observation_space = gymnasium_space(cartpole.SPACES.observation)
        self.action_space = gymnasium_space(cartpole.SPACES.action)
        self.render_mode, self._state = render_mode, np.zeros(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = cartpole.random_state(self.np_random)
        return self._state.astype(np.float32), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"the action should be 0 or 1, not {action!r}")
        self._state, failed = cartpole.cartpole_step(self._state, np.asarray(action, np.int64))
        return self._state.astype(np.float32), 1.0, bool(failed), False, {}

    def render(self) -> Any:
        from PIL import Image, ImageDraw

        if self.render_mode is None:
            return None
        x, angle = 300 + 110 * self._state[0], self._state[2]
        pen = ImageDraw.Draw(image := Image.new("RGB", (600, 240), "white"))
        pen.line((0, 190, 600, 190), "gray", 2)
        pen.rectangle((x - 25, 175, x + 25, 205), "#264653")
        pen.line((x, 180, x + 110 * np.sin(angle), 180 - 110 * np.cos(angle)), "#e76f51", 9)
        return np.array(image)


class AntEnv(gymnasium.Env[Array, Array]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, reward: str = "full") -> None:
        self.observation_space = gymnasium_space(ant.SPACES.observation)
        self.action_space = gymnasium_space(ant.SPACES.action)
        self.render_mode, self._ants = render_mode, ant.Ants(1, reward=reward)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return self._ants.place(_ONLY_SLOT, ant.random_pose(self.np_random)[None])[0], dict(
            self._ants.info(0)
        )

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observation, reward, fallen, _, _ = self._ants.step(_ONLY_SLOT, np.reshape(action, (1, 8)))
        return observation[0], float(reward[0]), bool(fallen[0]), False, dict(self._ants.info(0))

    def render(self) -> Any:
        return None if self.render_mode is None else self._ants.engines[0].picture(400, 300)

    def close(self) -> None:
        self._ants.close()


def register() -> None:
    for name, limit in TIME_LIMITS.items():
        if name not in gymnasium.registry:
            kind = AntEnv if name == ANT else CartPoleEnv
            gymnasium.register(name, f"{__name__}:{kind.__name__}", max_episode_steps=limit)
