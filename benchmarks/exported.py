"""A 64-64 policy's time for one observation, in C and in onnxruntime. It needs gcc and the extra `onnx`."""

import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import onnxruntime

import purerl
from measure import cpu, table
from purerl.deploy.c_header import export_c

ROUNDS, CALLS = 7, 20_000
MAIN = """
#include <stdio.h>
#include <time.h>
#include "swing.h"

int main(void)
{
    static float observations[CALLS][SWING_OBSERVATION_SIZE], action[SWING_ACTION_SIZE];
    void (*volatile act)(const float *, float *) = swing_act; /* No call can be optimised away. */
    if (fread(observations, sizeof observations, 1, stdin) != 1) return 1;
    const clock_t start = clock();
    for (int n = 0; n < CALLS; n++) act(observations[n], action);
    printf("%g", (double)(clock() - start) / CLOCKS_PER_SEC / CALLS);
    return swing_self_test();
}
"""


def main(folder: Path) -> None:
    *_, last = purerl.train(
        purerl.configure(purerl.preset("ppo"), {"agent.hidden": [64, 64]}), "Pendulum-v1", steps=1
    )
    observations = np.random.default_rng(0).uniform(-1, 1, (CALLS, 1, 3)).astype(np.float32)
    export_c(last.policy, folder / "swing.h")
    (folder / "main.c").write_text(MAIN)
    subprocess.run(["gcc", "-std=c99", "-O2", f"-DCALLS={CALLS}", "main.c", "-lm"], cwd=folder, check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(purerl.export_onnx(last.policy, folder / "swing.onnx"), options)
    feeds, in_c, in_onnx = [{"observation": each} for each in observations], [], []
    for _ in range(ROUNDS):
        in_c.append(float(subprocess.check_output([folder / "a.out"], input=observations.tobytes())))
        start = perf_counter()
        for feed in feeds:
            session.run(["action"], feed)
        in_onnx.append((perf_counter() - start) / CALLS)
    c, onnx = median(in_c), median(in_onnx)
    row = [f"{c * 1e6:.2f} µs", f"{onnx * 1e6:.2f} µs", f"{onnx / c:.1f}×"]
    print(cpu(), table(["C, gcc -O2", "onnxruntime, called from Python", "Ratio"], [row]), sep="\n\n")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
