"""PPO on two cores. Its actor and its critic learn without regard to each other, so two processes can run the
very same update, each with a loss for one network only. The result has the bits of a single process's."""

from dataclasses import replace

import numpy as np

from purerl.agents import ppo
from purerl.core.agent import Metrics, Progress
from purerl.core.keys import Key
from purerl.core.records import Array
from purerl.core.rollout import Rollout
from purerl.core.stacks import map_arrays, named_arrays
from purerl.experiments.experiment import Experiment
from purerl.learning.descent import Loss
from purerl.nn.optimizers import OptimizerState
from purerl.workers.pool import Desk, Pool

_NOTHING = np.zeros(0)


def can_split(experiment: Experiment) -> bool:
    config = experiment.agent
    if experiment.algorithm != ppo.AGENT or not isinstance(config, ppo.PPOConfig):
        return False
    return config.estimator == "gae" and not config.target_kl and not config.separate_heads


class SplitUpdate:
    """`ppo_update`, with the critic in a pool's first child."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._has_met = pool, False

    def __call__(
        self, config: ppo.PPOConfig, state: ppo.PPOState, rollout: Rollout, *, key: Key, progress: Progress
    ) -> tuple[ppo.PPOState, Metrics]:
        if not self._pool.has_started(0):
            return ppo.ppo_update(config, state, rollout, key=key, progress=progress)
        if not self._has_met:  # from then on only the arrays travel, which takes a third of the time
            self._pool.call(0, _meet, config, state, progress)()
            self._has_met = True
        arrays = [array for _, array in named_arrays((state, progress))]
        critic = self._pool.call(0, _fit_critic, arrays, rollout, key)
        state, metrics = ppo.ppo_update(
            config, state, rollout, key=key, progress=progress, critic_loss=_left_to_the_other
        )
        parameters, count, m, v = critic()
        policy = state.policy.with_networks(critic=replace(state.policy.model.critic, parameters=parameters))
        optimizers = state.optimizer | {"critic": OptimizerState(count=count, m=m, v=v)}
        return replace(state, policy=policy, optimizer=optimizers), metrics


def _left_to_the_other(*_: object, **__: object) -> Loss:
    return _NOTHING, _NOTHING


def _meet(desk: Desk, config: ppo.PPOConfig, state: ppo.PPOState, progress: Progress) -> None:
    desk.kept["critic"] = config, state, progress


def _fit_critic(desk: Desk, arrays: list[Array], rollout: Rollout, key: Key) -> list[Array]:
    in_order = iter(arrays)
    config, state, progress = map_arrays(lambda _: next(in_order), desk.kept["critic"])
    with np.errstate(all="ignore"):  # the training loop reports an overflow
        state = ppo.ppo_update(config, state, rollout, key=key, progress=progress, loss=_left_to_the_other)[0]
    return [array for _, array in named_arrays((state.policy.model.critic, state.optimizer["critic"]))]
