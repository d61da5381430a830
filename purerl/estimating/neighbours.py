"""The logged steps that are most like a state with the policy's action, and how to weigh them."""

from typing import NamedTuple

import numpy as np

from purerl.core.records import Array
from purerl.nn.moments import moments_of

NEIGHBOURS = 32
WIDEST, MATCHED = 48, 8
"""A wider state is projected onto so many random directions, and a mean is matched along so many."""
MEMORY_SPREAD, ACTION_SPREAD = 0.5, 0.2
"""How much these count in a distance, beside the observation's spread of 1."""
TOLERANCE, TOLERATED_SHARE = 0.05, 0.3


def states_of(observation: Array, memory: Array, generator: np.random.Generator) -> Array:
    """Standardised states. A policy's memory is a part of its state."""
    parts = []
    for x, spread in ((observation, 1.0), (memory, MEMORY_SPREAD)):
        if x.shape[1]:
            z = moments_of(x, np.ones(len(x), bool)).normalised(x[None])[0]
            if z.shape[1] > WIDEST:
                z = z @ generator.normal(size=(z.shape[1], WIDEST))
            parts.append(spread * z / (z.var(axis=0).sum() ** 0.5 or 1))
    return np.concatenate(parts, axis=1)


class Neighbours(NamedTuple):
    """Logged rows with equal states and actions form a cell. Each question has its nearest cells."""

    cell: Array
    """`[rows]`: the cell of each logged row."""
    near: Array
    """`[rows, k]`: the cells nearest to the row's state with the policy's action. They have its choices."""
    distance: Array
    """`[rows, k]`: their squared distances. It is infinite where there are too few cells."""
    offset: Array
    """`[rows, k, MATCHED]`: where they lie, seen from the question."""


def neighbours_of(states: Array, taken: Array, proposed: Array, choices: int) -> Neighbours:
    """For actions `[rows, parts]`, whose first parts are so many `choices`."""
    numbers = taken[:, choices:]
    middle, scale = numbers.mean(axis=0), ACTION_SPREAD / np.maximum(numbers.std(axis=0), 0.01)
    logged, asked = (np.c_[states, (a[:, choices:] - middle) * scale].astype("f4") for a in (taken, proposed))
    kinds = np.unique(np.r_[taken, proposed][:, :choices], axis=0, return_inverse=True)[1].reshape(2, -1)
    _, first, cell = np.unique(np.c_[kinds[0], logged], axis=0, return_index=True, return_inverse=True)
    cells, directions = logged[first], _directions(states, numbers.shape[1])
    near, distance = np.zeros((len(asked), NEIGHBOURS), int), np.full((len(asked), NEIGHBOURS), np.inf, "f4")
    for kind in np.intersect1d(*kinds):
        rows, own = np.flatnonzero(kinds[1] == kind), np.flatnonzero(kinds[0][first] == kind)
        k = min(NEIGHBOURS, len(own))
        found, distance[rows, :k] = _nearest(cells[own], asked[rows], k)
        near[rows, :k] = own[found]
    offset = (cells @ directions)[near] - (asked @ directions)[:, None]
    return Neighbours(cell.ravel(), near, distance, offset)


def _directions(states: Array, numbers: int) -> Array:
    """The state's principal directions, and then the action's numbers."""
    principal = np.linalg.eigh(states.T @ states)[1][:, -MATCHED:]
    directions = np.zeros(np.add(principal.shape, numbers), "f4")
    directions[: len(principal), : principal.shape[1]] = principal
    directions[len(principal) :, principal.shape[1] :] = np.eye(numbers)
    return directions


def _nearest(points: Array, questions: Array, k: int) -> tuple[Array, Array]:
    """|p − q|² is least where |p|² − 2p·q is."""
    lifted, places, distances = np.c_[-2 * points, (points * points).sum(axis=1)].T.copy(), [], []
    for q in np.array_split(questions, -(-len(questions) // 64)):
        places.append(np.argpartition(np.c_[q, np.ones(len(q), "f4")] @ lifted, k - 1)[:, :k].copy())
        distances.append(np.square(points[places[-1]] - q[:, None]).sum(axis=-1))
    return np.concatenate(places), np.concatenate(distances)


def weights_of(neighbours: Neighbours, counts: Array) -> Array:
    """`[rows, k]`: positive weights that sum to 1, for cells that hold `counts` rows.

    They start as count / distance², so an exact match takes all. Then they are tilted until the neighbours'
    mean is the question itself, if it lies among them. A linear function is then reproduced exactly.
    """
    distance, offset = np.minimum(neighbours.distance, 1e12), neighbours.offset
    w = _shares(counts.astype("f4")[neighbours.near] / (distance + 1e-16))
    reach = np.where(distance < 1e12, distance, 0).mean(axis=1)[:, None, None]
    ridge = (1e-3 * reach + 1e-12) * np.eye(offset.shape[-1], dtype="f4")
    for _ in range(3):
        mean = w[:, None] @ offset
        centred = offset - mean
        slope = np.linalg.solve((w[..., None] * centred).mT @ centred + ridge, mean.mT)
        w = _shares(w * np.maximum(1 - (centred @ slope)[..., 0], 1e-6))
    return w


def is_covered(neighbours: Neighbours, weights: Array) -> Array:
    """Whether each question lies among its neighbours, so that their mean is close to it, and one is near.

    The tolerance grows with the usual distance to a neighbour, which is large in many dimensions. It does not
    where rows repeat, since a state that is no exact match is then another state.
    """
    distance = np.sqrt(np.minimum(neighbours.distance, 1e12))
    distinct = (neighbours.cell.max() + 1) / len(neighbours.cell)
    usual = np.median(np.where(distance < 1e5, distance, 0).mean(axis=1))
    tolerance = max(TOLERANCE, TOLERATED_SHARE * usual * distinct)
    gap = np.linalg.norm((weights[:, None] @ neighbours.offset)[:, 0], axis=1)
    return np.asarray((gap <= tolerance) & (distance.min(axis=1) <= 10 * tolerance))


def _shares(x: Array) -> Array:
    return np.asarray(x / x.sum(axis=1, keepdims=True))
