"""A rollout as a recurrent policy learns from it: in sequences of consecutive steps of one environment.

Each sequence starts from the memory that the policy had there when it acted. Gradients flow back that far.
"""

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.core.rollout import Rollout
from purerl.policies.recurrent_policy import RecurrentPolicy


def remembered_values(policy: RecurrentPolicy, rollout: Rollout, *, after: bool) -> Array:
    """v(s′) is judged with the memory that the step left, even where a time limit then cleared it."""
    if after:
        return policy.values(rollout.next_observation, _required(rollout.next_memory))
    return policy.values(rollout.observation, _required(rollout.memory))


def sequence_rows(policy: RecurrentPolicy, rollout: Rollout) -> Array:
    """The networks' inputs. Where an episode begins, the cell takes the stored memory, which is zero."""
    if (steps := rollout.reward.shape[-2]) % policy.cell.steps:
        raise InputError(f"The rollout's {steps} steps are no multiple of memory_steps={policy.cell.steps}.")
    return policy.rows(rollout.observation, _required(rollout.memory), rollout.t == 0)


def whole_sequences(real: Array, steps: int) -> Array:
    """Flags for samples `[member, sample]`, as flags for the sequences that hold any of them."""
    return np.asarray(real.reshape(len(real), -1, steps).any(axis=-1))


def _required(memory: Array | None) -> Array:
    if memory is None:
        raise InputError("A policy with memory learns from rollouts that have memory and next_memory.")
    return memory
