"""The ids of the built-in tasks. `import purerl` tells Gymnasium of them, and so imports no task here."""

import gymnasium

ANT, CONNECT_FOUR = "purerl/Ant-v0", "purerl/ConnectFour-v0"
TIME_LIMITS = {
    "purerl/CartPole-v0": 200,
    "purerl/CartPole-v1": 500,
    "purerl/Pendulum-v1": 200,
    "purerl/Acrobot-v1": 500,
    "purerl/MountainCar-v0": 200,
    "purerl/MountainCarContinuous-v0": 999,
    ANT: 1000,
    CONNECT_FOUR: 42,
}


def register() -> None:
    for name, limit in TIME_LIMITS.items():
        if name not in gymnasium.registry:
            kind = name.removeprefix("purerl/").partition("-")[0]
            twin = None if name == ANT else gymnasium.registry.get(name.removeprefix("purerl/"))
            solved_at = twin.reward_threshold if twin else None
            gymnasium.register(
                name, f"purerl.envs.tasks.registered:{kind}Env", solved_at, max_episode_steps=limit
            )
