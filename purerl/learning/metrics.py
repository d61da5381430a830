"""What the policy-gradient agents report of an update. Each number is a mean over the rollout."""

import numpy as np

from purerl.core.records import Array
from purerl.core.rollout import Rollout
from purerl.core.stacks import align
from purerl.learning.losses import clipped_loss, squared_error, surrogate_loss
from purerl.learning.samples import Samples, distribution_over
from purerl.nn.moments import explained_variance, mean_where
from purerl.policies.network_policy import Actor, NetworkPolicy


def mean_kl(actor: Actor, samples: Samples) -> Array:
    """KL(π_old ‖ π): how far the actor has moved."""
    return mean_where(distribution_over(actor, samples).kl_from(samples.old_outputs), samples.weight > 0)


def policy_entropy(actor: Actor, samples: Samples) -> Array:
    """The entropy of π_old, in nats."""
    return mean_where(actor.distribution(samples.old_outputs).entropy(), samples.weight > 0)


def ratio_metrics(
    actor: Actor, samples: Samples, *, clip: Array | None = None, clipped: bool = False
) -> dict[str, Array]:
    """The trained actor's `policy_loss`, `entropy` and `kl`, and with `clip` the share of ratios past it."""
    pi = distribution_over(actor, samples)
    log_ratio = pi.log_prob(samples.action)[0] - samples.old_log_prob
    if clipped and clip is not None:
        loss, _ = clipped_loss(log_ratio, advantage=samples.advantage, clip=clip)
    else:
        loss, _ = surrogate_loss(log_ratio, advantage=samples.advantage)
    real = samples.weight > 0
    metrics = {
        "policy_loss": mean_where(loss, real),
        "entropy": policy_entropy(actor, samples),
        "kl": mean_where(pi.kl_from(samples.old_outputs), real),
    }
    if clip is not None:
        metrics["clip_fraction"] = mean_where(np.abs(np.expm1(log_ratio)) > align(clip, loss.ndim), real)
    return metrics


def value_metrics(
    policy: NetworkPolicy, rollout: Rollout, *, value: Array, target: Array, earned: Array | None = None
) -> dict[str, Array]:
    """How well the critic's `value` foresaw `target`, and the discounted return of whole episodes.

    That return is the first step's `earned`, or by default its `target`.
    """
    metrics, first = {}, (target if earned is None else earned)[..., 0, :].mean(axis=-1)
    value, target, real = (each.reshape((*first.shape, -1)) for each in (value, target, rollout.real))
    if "critic" in policy.model.networks:
        metrics["value_loss"] = mean_where(squared_error(value, target=target)[0], real)
        metrics["explained_variance"] = explained_variance(value, target=target, valid=real)
    if rollout.valid is not None:
        metrics["discounted_return"] = first * policy.reward_scale
    return metrics
