"""Randomness as a value. No state holds a generator: a key names a stream of random numbers."""

from collections.abc import Callable
from hashlib import blake2b
from typing import TypeAlias

import numpy as np

from purerl.core.records import Array

Key: TypeAlias = int | Array
"""Any non-negative integer, such as a seed. An integer array is a stack of keys."""

EPISODE_SEEDS = 2**31
"""Environments get seeds below this, which every simulator accepts."""


def derive(key: Key, purpose: str, index: int | Array = 0) -> Array:
    """An unrelated key for each (key, purpose, index)."""
    pairs = np.broadcast(key, index)
    hashes = b"".join([blake2b(f"{k}/{purpose}/{i}".encode(), digest_size=8).digest() for k, i in pairs])
    return np.frombuffer(hashes, "<u8").reshape(pairs.shape)


def generators(key: Key) -> list[np.random.Generator]:
    """A fresh generator for each key of a stack, in flat order."""
    return [np.random.default_rng(each) for each in np.ravel(key).tolist()]


def draw(key: Key, sample: Callable[[np.random.Generator], Array]) -> Array:
    """`sample(generator)` for each key, so a member draws the same alone as in a stack."""
    drawn = np.array([sample(generator) for generator in generators(key)])
    return drawn.reshape(np.shape(key) + drawn.shape[1:])


def episode_seeds(seed: Key, numbers: Array) -> Array:
    """The environment seeds of a run's episodes, `[*stack, len(numbers)]`.

    Training counts up from 0 and evaluation down from -1. Runs start a golden-ratio turn apart on the
    circle of seeds, so K neighbouring runs share none until each has played about 2³⁰/K episodes.
    """
    origin = np.asarray(seed, np.int64) * 1_327_217_885
    return np.asarray((origin[..., None] + numbers) % EPISODE_SEEDS)
