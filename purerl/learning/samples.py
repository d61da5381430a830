"""A rollout made ready for a loss, and its mini-batches."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from purerl.core.keys import Key, generators
from purerl.core.records import Array, Frozen, fields_of, record, seal
from purerl.core.rollout import Rollout
from purerl.core.stacks import align
from purerl.learning.learner import BatchedConfig
from purerl.learning.returns import discounted_sum, gae
from purerl.nn.moments import standardise
from purerl.policies.model import Model, critic_forward
from purerl.policies.network_policy import NetworkPolicy


@record
class Samples:
    """All that a loss treats as constant. Every array starts with the axes `[*stack, sample]`."""

    x: Frozen
    action: Frozen
    mask: Frozen | None = None
    advantage: Frozen
    target: Frozen
    """What the critic should have said."""
    weight: Frozen
    """Each sample's share of the loss; 0 for padding."""
    discount: Frozen | None = None
    """The factor γᵗ, where an agent uses it."""
    old_log_prob: Frozen | None = None
    old_outputs: Frozen | None = None


def flat(policy: NetworkPolicy, steps: Array) -> Array:
    """Merge the time and environment axes of an array that the policy's model made or takes."""
    lead = policy.model.parameters.ndim - 1
    return steps.reshape((*steps.shape[:lead], -1, *steps.shape[lead + 2 :]))


def estimate(policy: NetworkPolicy, rollout: Rollout, *, gamma: float, lam: float | None) -> Samples:
    """Advantages and value targets: by GAE(λ), or from plain Monte Carlo returns if `lam` is None."""
    dtype, blocks = policy.model.parameters.dtype, rollout.in_blocks
    x = policy.inputs(blocks.observation)
    reward = policy.shared((rollout.reward / align(policy.reward_scale, rollout.reward.ndim)).astype(dtype))
    value = np.zeros_like(reward)
    if policy.model.layout.critic is not None:
        value = critic_forward(policy.model.blockwise, x)[0].reshape(reward.shape)
    if lam is None:
        target = discounted_sum(reward, done=policy.shared(rollout.done), discount=gamma)
        advantage = target - value
    else:
        next_x = policy.inputs(blocks.next_observation)
        next_value = critic_forward(policy.model.blockwise, next_x)[0].reshape(reward.shape)
        terminated, truncated = policy.shared(rollout.terminated), policy.shared(rollout.truncated)
        advantage = gae(
            reward, value=value, next_value=next_value, terminated=terminated, truncated=truncated,
            gamma=gamma, lam=lam,
        )  # fmt: skip
        target = advantage + value
    real = flat(policy, policy.shared(rollout.real))
    return Samples(
        x=flat(policy, x.repeat(policy.heads, axis=-4) if policy.heads else x),
        action=flat(policy, policy.to_heads(rollout.action)),
        mask=None if rollout.mask is None else flat(policy, policy.to_heads(rollout.mask)),
        advantage=flat(policy, advantage),
        target=flat(policy, target),
        weight=(real / real.sum(axis=-1, keepdims=True)).astype(dtype),
    )


def with_discount(samples: Samples, policy: NetworkPolicy, rollout: Rollout, gamma: float) -> Samples:
    """Add the factor γᵗ of the policy-gradient theorem."""
    return replace(samples, discount=flat(policy, policy.shared(gamma**rollout.t)).astype(samples.x.dtype))


class Acted(NamedTuple):
    """What a policy made of a rollout: the distribution's outputs in blocks, the rest `[*stack, sample]`."""

    policy: NetworkPolicy
    outputs: Array
    log_prob: Array
    entropy: Array


def acted(policy: NetworkPolicy, rollout: Rollout) -> Acted:
    rollout = rollout.in_blocks
    pi = policy.distribution(rollout.observation, rollout.mask)
    log_prob, _ = pi.log_prob(policy.to_heads(rollout.action))
    return Acted(policy, pi.outputs, flat(policy, log_prob), flat(policy, pi.entropy()))


def with_old_policy(samples: Samples, old: Acted, *, outputs: bool) -> Samples:
    """Add what a ratio, and with `outputs` a KL, is measured against."""
    return replace(
        samples, old_log_prob=old.log_prob, old_outputs=flat(old.policy, old.outputs) if outputs else None
    )


def with_current_critic(batch: Samples, model: Model) -> Samples:
    """Â = G − v(s), with the critic as it is now."""
    return replace(batch, advantage=seal(batch.target - critic_forward(model, batch.x)[0]))


def standardised(samples: Samples) -> Samples:
    return replace(samples, advantage=seal(standardise(samples.advantage, samples.weight > 0)))


def minibatches(config: BatchedConfig, samples: Samples, key: Key, *, epochs: int) -> Iterator[Samples]:
    """Shuffled batches of exactly `batch_size`. A short last one is filled with samples of weight 0.

    A member of the stack with fewer samples than the others ends with batches of no weight at all.
    """
    (*lead, count), size = samples.weight.shape, config.batch_size
    if size == count and not config.whole_episodes:  # one batch holds everything, in any order
        yield from [samples] * epochs
        return
    members = prod(lead)
    own = [np.flatnonzero(row) for row in samples.weight.reshape(members, count)]
    random = generators(np.broadcast_to(align(np.asarray(key), len(lead)), lead))
    batches = -(-max(map(len, own)) // size)
    filled = np.arange(batches * size) < np.array([len(each) for each in own])[:, None]
    arrays = {
        name: array.reshape((members * count, *array.shape[len(lead) + 1 :]))
        for name, array in fields_of(samples).items()
        if array is not None and name != "weight"
    }

    def by_batch(array: Array) -> Array:
        return np.ascontiguousarray(np.moveaxis(array.reshape((*lead, batches, size)), -2, 0))

    weight = seal(by_batch((filled / size).astype(samples.weight.dtype)))
    for _ in range(epochs):
        order = np.zeros(filled.shape, np.int64)
        order[filled] = np.concatenate([g.permutation(each) for g, each in zip(random, own, strict=True)])
        index = by_batch(order + count * np.arange(members)[:, None])
        shuffled = {name: seal(array.take(index, axis=0)) for name, array in arrays.items()}
        for batch in range(batches):
            fields = {name: array[batch] for name, array in shuffled.items()}
            yield Samples(weight=weight[batch], **fields)
