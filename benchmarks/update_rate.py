"""A SAC update at 256-256 and batch 256, beside its bare matrix products.

Usage: python benchmarks/update_rate.py
"""

from timeit import timeit

import numpy as np
from gymnasium import spaces

import purerl
from measure import cpu
from purerl.nn import modules
from purerl.system.machine import one_thread

FEATURES, PARTS, SHAPE = 17, 6, (32, 256)

config, random = purerl.SACConfig(hidden=(256, 256), batch_size=SHAPE[1]), np.random.default_rng(0)
both = purerl.describe(spaces.Box(-1, 1, (FEATURES,)), spaces.Box(-1, 1, (PARTS,)))
state = purerl.sac_init(config, both, 0)
batches = purerl.Windows(
    observation=random.normal(size=(*SHAPE, FEATURES)),
    action=random.uniform(-1, 1, (*SHAPE, 1, PARTS)).astype(np.float32),
    reward=random.normal(size=(*SHAPE, 1)),
    length=np.ones(SHAPE, int),
    terminated=np.zeros(SHAPE, bool),
    next_observation=random.normal(size=(*SHAPE, FEATURES)),
)

# Products of one shape share their operands, so that the bare ones have the cache on their side.
real, operands, products = modules.product, {}, []


def noted(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    products.append(operands.setdefault((a.shape, a.strides, b.shape, b.strides), (a, b)))
    return real(a, b)


def bare() -> None:
    for pair in products:
        real(*pair)


with one_thread():
    modules.product = noted
    purerl.sac_update(config, state, batches)
    modules.product = real
    jobs = lambda: purerl.sac_update(config, state, batches), bare
    in_turn = [[timeit(job, number=1) for job in jobs] for _ in range(21)]
whole, alone = 1000 * np.median(in_turn, axis=0) / SHAPE[0]
print(
    f"{cpu()}\nAn update takes {whole:.2f} ms, and its products {alone:.2f} ms, which is {alone / whole:.0%}."
)
