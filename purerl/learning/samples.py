"""A rollout made ready for a loss, and its mini-batches.

This is where a seed's bits are kept apart from its companions'. Whole episodes are padded to the longest in
the stack, and the last bits of a product depend on its number of rows. So a padded rollout is multiplied one
time step at a time, and every mini-batch has the same size.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from purerl.core.errors import InputError
from purerl.core.keys import Key
from purerl.core.records import Array, Frozen, fields_of, record, seal
from purerl.core.rollout import Rollout
from purerl.core.stacks import align
from purerl.nn.heads import Distribution
from purerl.nn.modules import Chain
from purerl.nn.moments import standardise
from purerl.nn.network import Network, forward
from purerl.policies.memory import Stages
from purerl.policies.network_policy import Actor, NetworkPolicy, by_row


@record
class Samples:
    """Steps, with all that a loss treats as constant. Every array starts with the axes `[*stack, sample]`."""

    x: Frozen
    """The observation, normalised."""
    action: Frozen
    mask: Frozen | None = None
    advantage: Frozen
    target: Frozen
    """What the critic should have said."""
    old_log_prob: Frozen
    """ln π_old(action), for the policy as it was before the update."""
    old_outputs: Frozen
    """The outputs that set π_old."""
    weight: Frozen
    """Each sample's share of a mean; 0 for padding."""
    discount: Frozen | None = None
    """The factor γᵗ, where an agent uses it."""
    block: int | None = None
    """How many samples make one time step, if the rollout is padded."""
    sequence: int | None = None
    """For a policy with memory: each run of this many samples is consecutive steps, and stays together."""


def scaled_rewards(policy: NetworkPolicy, rollout: Rollout) -> Array:
    """The rewards in the critic's units."""
    scaled = rollout.reward / align(policy.reward_scale, rollout.reward.ndim)
    return np.asarray(scaled, policy.model.dtype)


def state_values(policy: NetworkPolicy, rollout: Rollout, *, after: bool = False) -> Array:
    """v(s) for each step of a rollout, or with `after`, v(s′). It is 0 for a policy without a critic."""
    if "critic" not in policy.model.networks:
        return np.zeros(rollout.reward.shape, policy.model.dtype)
    x, critic = _inputs(policy, rollout, after=after), policy.model.critic
    # Each step is judged with the memory that met it, even where a time limit cleared that.
    if policy.memory and policy.memory.cells > 1:
        critic = replace(critic, layers=Chain(modules=Stages.of(critic.layers)))
    block = None if rollout.valid is None else x.shape[-2]
    return _outputs(critic, x, block).reshape(rollout.reward.shape)


def _inputs(policy: NetworkPolicy, rollout: Rollout, *, after: bool = False) -> Array:
    """A sequence of steps goes on from the memory that the policy had where it begins, or an episode does."""
    observation = rollout.next_observation if after else rollout.observation
    if not policy.memory:
        return policy.inputs(observation)
    if (memory := rollout.next_memory if after else rollout.memory) is None:
        raise InputError("A policy with memory learns from rollouts that have memory and next_memory.")
    return policy.inputs(observation, memory, rollout.t == 0)


def samples_of(
    policy: NetworkPolicy,
    rollout: Rollout,
    *,
    advantage: Array,
    target: Array,
    discount: Array | None = None,
    old: NetworkPolicy | None = None,
) -> Samples:
    """A rollout's steps in one row, as `policy` sees them. The arrays are shaped like the rewards.

    `old` is π_old, if that is not `policy` itself.
    """
    lead, dtype = rollout.reward.ndim - 2, policy.model.dtype
    sequence = policy.memory.steps if policy.memory else None
    if sequence and (length := rollout.reward.shape[-2]) % sequence:
        raise InputError(f"The rollout's {length} steps are no multiple of memory_steps={sequence}.")
    steps = {
        "x": _inputs(policy, rollout),
        "old_x": None if old is None else _inputs(old, rollout),
        "action": rollout.action,
        "mask": rollout.mask,
        "advantage": advantage,
        "target": target,
        "discount": None if discount is None else discount.astype(dtype),
        "weight": (rollout.real / rollout.real.sum(axis=(-2, -1), keepdims=True)).astype(dtype),
    }
    if sequence:  # each environment's steps stand together
        steps = {name: None if a is None else a.swapaxes(lead, lead + 1) for name, a in steps.items()}
    flat = {
        n: a.reshape((*a.shape[:lead], -1, *a.shape[lead + 2 :])) for n, a in steps.items() if a is not None
    }
    actor, block = (old or policy).model.actor, None if rollout.valid is None else rollout.reward.shape[-1]
    pi = actor.distribution(_outputs(actor, flat.pop("old_x", flat["x"]), block), flat.get("mask"))
    return Samples(
        **flat,
        old_log_prob=pi.log_prob(flat["action"])[0],
        old_outputs=pi.outputs,
        block=block,
        sequence=sequence,
    )


def distribution_over(actor: Actor, samples: Samples) -> Distribution:
    """π for every sample of a whole rollout."""
    return actor.distribution(_outputs(actor, samples.x, samples.block), samples.mask)


def _outputs(net: Network, x: Array, block: int | None) -> Array:
    """The outputs `[*stack, sample, K]`, multiplied `block` samples at a time."""
    stack = net.parameters.shape[:-1]
    if block is None:
        return forward(net, x.reshape((*stack, -1, x.shape[-1])))[0]
    outputs, _ = forward(by_row(net), x.reshape((*stack, -1, block, x.shape[-1])))
    return outputs.reshape((*stack, -1, outputs.shape[-1]))


def with_current_critic(batch: Samples, critic: Network) -> Samples:
    """The batch with Â = G − v(s), for the critic as it is now."""
    return replace(batch, advantage=seal(batch.target - forward(critic, batch.x)[0][..., 0]))


def standardised(samples: Samples) -> Samples:
    """The samples with advantages of mean 0 and deviation 1."""
    return replace(samples, advantage=seal(standardise(samples.advantage, samples.weight > 0)))


def dropped_if(stop: Array, samples: Samples) -> Samples:
    """No samples at all for the seeds where `stop` holds, so that further epochs pass them by."""
    return replace(samples, weight=samples.weight * ~stop[..., None])


def minibatches(samples: Samples, size: int, key: Key, epoch: int = 0) -> Iterator[Samples]:
    """One pass over the samples, in an order that `key` and `epoch` set.

    Each batch has exactly `size`: a short last one is filled with samples of weight 0, and a seed with fewer
    samples than its companions ends with batches of no weight at all.
    """
    *stack, count = samples.weight.shape
    if size == count and samples.block is None:  # one batch holds everything, in any order
        yield samples
        return
    members, real = prod(stack), samples.weight.reshape(-1, count) > 0
    span = samples.sequence or 1
    drawn = real if span == 1 else np.asarray(real.reshape(members, -1, span).any(axis=-1))
    lengths = span * drawn.sum(axis=1)
    batches = -(-int(lengths.max()) // size)
    order = np.zeros((members, batches * size), np.int64)
    for member, own_key in enumerate(
        np.broadcast_to(align(np.asarray(key), len(stack)), stack).ravel().tolist()
    ):
        shuffled = np.random.default_rng([own_key, epoch]).permutation(drawn[member].nonzero()[0])
        if span > 1:
            shuffled = (span * shuffled[:, None] + np.arange(span)).ravel()
        order[member, : len(shuffled)] = shuffled
    order += count * np.arange(members)[:, None]
    filled = np.arange(batches * size) < lengths[:, None]
    if span > 1:
        filled &= real.take(order)
    index, filled = (
        a.reshape(members, batches, size).swapaxes(0, 1).reshape(batches, *stack, size)
        for a in (order, filled)
    )
    arrays = {
        name: seal(array.reshape((members * count, *array.shape[len(stack) + 1 :])).take(index, axis=0))
        for name, array in fields_of(samples).items()
        if isinstance(array, np.ndarray) and name not in ("x", "weight")
    }
    arrays["weight"] = seal((filled / size).astype(samples.weight.dtype, order="C"))
    x = samples.x.reshape(members * count, -1)  # a whole epoch of images would outgrow the cache
    for batch in range(batches):
        own = {name: array[batch] for name, array in arrays.items()}
        yield Samples(x=seal(x.take(index[batch], axis=0)), **own, block=None, sequence=samples.sequence)
