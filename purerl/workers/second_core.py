"""PPO on two cores. Its actor and its critic learn without regard to each other, so two processes can run the
very same update, each with the other's network frozen. The result has the bits of a single process's."""

from dataclasses import replace
from typing import Any

import numpy as np

from purerl.agents import ppo
from purerl.core.agent import Metrics, Progress
from purerl.core.keys import Key
from purerl.core.records import Array, seal
from purerl.core.rollout import Rollout
from purerl.experiments.experiment import Experiment
from purerl.workers.pool import Desk, Pool


def can_split(experiment: Experiment) -> bool:
    config = experiment.agent
    if experiment.algorithm != ppo.AGENT or not isinstance(config, ppo.PPOConfig):
        return False
    return config.estimator == "gae" and not config.target_kl and not config.separate_heads


def split_update(
    pool: Pool, config: ppo.PPOConfig, state: ppo.PPOState, rollout: Rollout, *, key: Key, progress: Progress
) -> tuple[ppo.PPOState, Metrics]:
    if not pool.has_started(0):
        return ppo.ppo_update(config, state, rollout, key=key, progress=progress)
    critic = pool.call(0, _fit_critic, config, replace(state, frozen="actor"), rollout, key, progress)
    state, metrics = ppo.ppo_update(
        config, replace(state, frozen="critic"), rollout, key=key, progress=progress
    )
    actor = _flat_arrays(state, slice(state.policy.model.layout.actor.count))
    parameters, m, v = (seal(np.concatenate(pair, axis=-1)) for pair in zip(actor, critic(), strict=True))
    policy = replace(state.policy, model=replace(state.policy.model, parameters=parameters))
    return replace(state, policy=policy, optimizer=replace(state.optimizer, m=m, v=v), frozen=None), metrics


def _fit_critic(
    _: Desk, config: Any, state: ppo.PPOState, rollout: Rollout, key: Key, progress: Progress
) -> list[Array]:
    with np.errstate(all="ignore"):  # the training loop reports an overflow
        state = ppo.ppo_update(config, state, rollout, key=key, progress=progress)[0]
    return _flat_arrays(state, slice(state.policy.model.layout.actor.count, None))


def _flat_arrays(state: ppo.PPOState, part: slice) -> list[Array]:
    return [each[..., part] for each in (state.policy.model.parameters, state.optimizer.m, state.optimizer.v)]
