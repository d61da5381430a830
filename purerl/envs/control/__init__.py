"""Classic control tasks as pure functions of a batch of states. Each is Gymnasium's, step for step."""

from purerl.envs.control import acrobot, cartpole, mountain_car, pendulum

TASKS = {
    "purerl/CartPole-v0": cartpole.TASK,
    "purerl/CartPole-v1": cartpole.TASK,
    "purerl/Pendulum-v1": pendulum.TASK,
    "purerl/Acrobot-v1": acrobot.TASK,
    "purerl/MountainCar-v0": mountain_car.DISCRETE,
    "purerl/MountainCarContinuous-v0": mountain_car.CONTINUOUS,
}
