"""DQN with prioritised replay (Schaul et al., 2016): a step is drawn more often if its error was large.

From this folder: purerl run dqn --env CartPole-v1 --set agent.name=prioritised_replay:AGENT"""

from dataclasses import replace

import numpy as np

import purerl as rl


@rl.settings
class Config(rl.DQNConfig):
    buffer_size: int = 50_000
    alpha: rl.Fraction = 0.6  # how much the priorities count
    beta: rl.Fraction = 0.4  # how much of the bias is undone at the start. It rises to 1.


@rl.record
class State(rl.DQNState):
    priorities: rl.Frozen  # [*stack, buffer_size]: pᵅ for each of the latest steps, the newest last
    steps: rl.Frozen


def init(config, spaces, key):
    first, stack = rl.fields_of(rl.dqn_init(config, spaces, key)), np.shape(key)
    return State(**first, priorities=np.full((*stack, config.buffer_size), 1e-3), steps=np.zeros(stack, int))


def observe(config, state, rollout):  # a new step has the highest priority, so that it is soon drawn
    new = state.priorities.max(axis=-1, keepdims=True).repeat(config.rollout_size, axis=-1)
    priorities = np.concatenate([state.priorities[..., config.rollout_size :], new], axis=-1)
    state = replace(state, priorities=priorities, steps=state.steps + config.rollout_size)
    return rl.observe_rollout(config, state, rollout)


def pick(config, state, rows, count, key):  # P(i) = pᵢᵅ / Σpᵅ
    sums = state.priorities[..., -len(rows) :].cumsum(axis=-1)
    lots = rl.draw(key, lambda generator: generator.random(count)) * sums[..., -1:]
    return rows.start + np.array([np.searchsorted(*own) for own in zip(sums, lots, strict=True)])


def update(config, state, windows, *, key, progress):
    priorities, beta = state.priorities.copy(), config.beta + (1 - config.beta) * progress.fraction[..., None]

    def loss(config, q, batch, *, target):  # the mean of w (Q(s, a) − y)², where w = P(i)⁻ᵝ is at most 1
        (values, tape), places = rl.forward(q, batch.x), batch.row - state.steps[..., None]
        taken = batch.action[..., None] == np.arange(values.shape[-1])
        w = np.take_along_axis(state.priorities, places, axis=-1) ** -beta
        error, w = np.vecdot(values, taken) - target, (w / w.max(axis=-1, keepdims=True)).astype(values.dtype)
        np.put_along_axis(priorities, places, (np.abs(error) + 1e-3) ** config.alpha, axis=-1)
        d_values = taken * (2 * w * error / config.batch_size)[..., None]
        return (w * error**2).mean(axis=-1), rl.backward(q, tape, d_values)

    state, metrics = rl.dqn_update(config, state, windows, key=key, progress=progress, loss=loss)
    return replace(state, priorities=priorities), metrics


AGENT = rl.Agent(config=Config, state=State, init=init, update=update, observe=observe, pick=pick)
