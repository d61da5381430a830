"""How likely a policy was to draw the actions that it did."""

from math import erfc
from typing import Any

import numpy as np

from purerl.core.records import Array
from purerl.core.spaces import offsets
from purerl.nn.gaussian import Gaussian
from purerl.nn.squashed import Deterministic, SquashedGaussian
from purerl.policies.greedy import EpsilonGreedy
from purerl.policies.network_policy import NetworkPolicy
from purerl.policies.random_policy import RandomPolicy


def chance_of(
    policy: Any, memory: Array, observation: Array, noise: Array, mask: Array | None, action: Array
) -> Array | None:
    """The probability of drawn actions `[1, env]`, or their density in the environment's units, if known.

    It is not where a draw depends on earlier ones, or where numbers are rounded or split into levels.
    """
    code, counts = getattr(policy, "decoder", None), policy.spaces.action_counts
    if code is None or code.counts != counts or not code.scale.all():
        return None
    is_number = np.ones(code.low.size, bool) if code.order is None else code.order >= len(counts)
    rounded = code.dtype.kind != "f" if code.whole is None else code.whole[is_number].any()
    if code.numbers and (rounded or not code.bounded):
        return None
    units = code.scale[is_number].prod() if code.numbers else 1.0
    if isinstance(policy, RandomPolicy):
        ways = (
            np.add.reduceat(mask.astype(float), offsets(counts), axis=-1)
            if mask is not None
            else np.array(counts, float)
        )
        return np.asarray(np.ones(action.shape[:-1]) / (ways.prod(axis=-1) * units * 2**code.numbers))
    if isinstance(policy, EpsilonGreedy):
        if policy.memory_size or getattr(policy, "longest_hold", 1) > 1:
            return None
        return np.take_along_axis(
            policy.probabilities(observation, mask), policy.number_of(action)[..., None], -1
        )[..., 0]
    if not isinstance(policy, NetworkPolicy) or np.any(getattr(policy, "epsilon", 0)):
        return None
    head: Any = policy.model.actor.head
    if any(
        np.any(getattr(getattr(head, "numbers", head), name, 0)) for name in ("correlation", "correlations")
    ):
        return None
    pi = head.distribution(
        policy.recall(memory, observation)[0] if policy.memory else policy.outputs(observation), mask
    )
    chance = np.ones(action.shape[:-1])
    if counts:
        chance = chance * np.exp(
            getattr(pi, "choices", pi).log_prob(action[..., : len(counts)])[0], dtype=float
        )
    if not code.numbers:
        return chance
    numbers, drawn, normal = (
        getattr(pi, "numbers", pi),
        action[..., len(counts) :],
        noise[..., -code.numbers :],
    )
    if isinstance(numbers, SquashedGaussian):
        return np.asarray(chance * np.exp(numbers.draw(normal)[1], dtype=float) / units)
    if not isinstance(numbers, Gaussian | Deterministic) or not np.all(numbers.std):
        return None
    # A number that was clipped has the chance of all that lies past its bound.
    z = (np.clip(drawn, -1, 1) - numbers.greedy()).astype(float) / numbers.std
    tail = np.vectorize(erfc)(z * np.sign(drawn) / 2**0.5) / 2
    density = np.exp(-z * z / 2) / (numbers.std * (2 * np.pi) ** 0.5 * code.scale[is_number])
    return np.asarray(chance * np.where(np.abs(drawn) >= 1, tail, density).prod(axis=-1))
