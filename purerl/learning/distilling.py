"""Teaching a policy of any kind to act as another does, so that its agent can train on from there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from purerl.core.keys import Key, generators
from purerl.core.records import Array
from purerl.learning.descent import Trainee, stepped, with_least_std
from purerl.nn.activations import tanh_chain
from purerl.nn.categorical import Categorical, CategoricalHead
from purerl.nn.mixed import MixedHead
from purerl.nn.network import Network, backward, forward
from purerl.nn.optimizers import Adam, init_optimizer
from purerl.nn.squashed import DeterministicHead, SquashedHead
from purerl.policies import NetworkPolicy, Policy, TablePolicy
from purerl.policies.network_policy import Actor
from purerl.policies.replay_policies import QNetworkPolicy
from purerl.policies.separate_heads import SeparateHeads, dealt

BATCH_SIZE = 256
LEAST_STD, SQUASHED_SPREAD = 0.1, -0.5
"""How much a clone still explores. The second is the output that gives a squashed normal about that σ."""
MARGIN = 0.02
"""How far the teacher's action leads the others in a Q-function, as a share of the values' size."""


class Lessons(NamedTuple):
    """Steps `[time, env]`, with the teacher's action and the discounted return that followed."""

    observation: Array
    memory: Array | None
    mask: Array | None
    action: Array
    value: Array


def taught(policy: Policy, lessons: Lessons, key: Key, *, steps: int, rate: float) -> Policy:
    """One seed's policy after so many gradient steps towards the teacher's actions."""
    if isinstance(policy, TablePolicy):
        return _table(policy, lessons)
    [(name, network), *_], [random] = policy.model.networks.items(), generators(key)
    length, (time, envs) = policy.memory.steps if policy.memory else 1, lessons.value.shape
    starts = True if lessons.memory is None else np.asarray(~lessons.memory.any(axis=-1))
    x = policy.inputs(lessons.observation, lessons.memory, starts)
    trainee = Trainee(network, init_optimizer(network.parameters), Adam(), np.array(rate), 1.0)
    for _ in range(steps):
        first, env = random.integers([max(1, time - length + 1), envs], size=(-(-BATCH_SIZE // length), 2)).T
        rows = np.minimum(first[:, None] + np.arange(length), time - 1).ravel(), env.repeat(length)
        batch = Lessons(
            x[rows],
            None,
            None if lessons.mask is None else lessons.mask[rows],
            *(each[rows] for each in lessons[3:]),
        )
        trainee = stepped(trainee, _gradient(policy, trainee.network, batch))
        if isinstance(network, Actor) and not _is_squashed(network):
            numbers = (policy.apart if isinstance(policy, SeparateHeads) else policy).decoder.numbers
            trainee = with_least_std(trainee, np.array(LEAST_STD), numbers)
    return policy.with_networks(**{name: trainee.network})


def _is_squashed(actor: Actor) -> bool:
    numbers = actor.head.numbers if isinstance(actor.head, MixedHead) else actor.head
    return isinstance(numbers, SquashedHead | DeterministicHead)


def _gradient(policy: NetworkPolicy, network: Network, batch: Lessons) -> Array:
    """That of the batch's mean loss. `batch.observation` is what the network takes."""
    x, action, mask = batch.observation, batch.action, batch.mask
    if isinstance(policy, SeparateHeads):
        x, action = np.broadcast_to(x, (policy.heads, *x.shape)), dealt(action, policy.heads, 2)
        mask = None if mask is None else dealt(mask, policy.heads, 2)
    outputs, tape = forward(network, x)
    if isinstance(policy, QNetworkPolicy):
        d_outputs = _of_values(policy, outputs, batch)
    elif isinstance(network, Actor) and not _is_squashed(network):  # −ln π(a | s)
        d_outputs = -network.distribution(outputs, mask).log_prob(action)[1]
    else:
        d_outputs = _of_squashed(policy.decoder.counts, outputs, action, mask)
    return backward(network, tape, (d_outputs / len(batch.value)).astype(outputs.dtype))


def _of_values(policy: QNetworkPolicy, q: Array, batch: Lessons) -> Array:
    """The teacher's action descends ½(Q − G)², and a cross-entropy puts it a margin above the others."""
    value, chosen = batch.value / policy.reward_scale, policy.number_of(batch.action)[:, None]
    softness = MARGIN * max(1, float(np.abs(value).mean())) / 4
    _, score = Categorical(outputs=np.maximum(policy.masked(q, batch.mask) / softness, -1e30)).log_prob(
        chosen
    )
    return np.asarray((chosen == np.arange(q.shape[-1])) * (q - value[:, None]) - score)


def _of_squashed(counts: tuple[int, ...], outputs: Array, action: Array, mask: Array | None) -> Array:
    """A cross-entropy for the choices, and squared errors for tanh μ and for what sets σ."""
    choices, numbers = np.split(action, [len(counts)], axis=-1)
    logits, mean, spread = np.split(outputs, [sum(counts), sum(counts) + numbers.shape[-1]], axis=-1)
    d_logits = (
        -CategoricalHead(counts=counts).distribution(logits, mask).log_prob(choices)[1] if counts else logits
    )
    squashed = np.tanh(mean)
    d_mean = tanh_chain(squashed, squashed - np.clip(numbers, -0.995, 0.995)) / LEAST_STD**2
    return np.concatenate([d_logits, d_mean, spread - SQUASHED_SPREAD], axis=-1)


def _table(policy: TablePolicy, lessons: Lessons) -> TablePolicy:
    """A visited state's entries are its mean return, less a margin for all but the teacher's usual action."""
    states, votes = policy.state_of(lessons.observation).ravel(), np.zeros(policy.q.shape)
    np.add.at(votes, (states, policy.number_of(lessons.action).ravel()), 1)
    visits = votes.sum(axis=1, keepdims=True)
    value = np.bincount(states, lessons.value.ravel(), len(votes))[:, None] / np.maximum(visits, 1)
    margin = max(
        MARGIN * (np.abs(lessons.value).mean() or 1), 2 * lessons.value.std()
    )  # one step moves it far
    return replace(
        policy, q=np.where(visits, value - margin * (votes < votes.max(axis=1, keepdims=True)), policy.q)
    )
