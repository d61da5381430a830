"""Show that the specification bites: plant realistic bugs one at a time, in a copy, and run tests/spec.

Usage: python tools/plant_bugs.py [WORDS OF A BUG'S NAME]
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
# name: (file, the right code, the wrong code, the part of the specification to try first)
BUGS = {
    "the clipped gradient thrown away": ("learning/descent.py", "gradient = clip_by_norm(gradient, limit) if", "_ = clip_by_norm(gradient, limit) if", "naive_loops"),
    "mini-batches never shuffled": ("learning/samples.py", "order[member, : len(shuffled)] = shuffled", "order[member, : len(shuffled)] = np.sort(shuffled)", "naive_loops"),
    "every epoch shuffled alike": ("agents/ppo.py", "batch_size, key, epoch)", "batch_size, key)", "naive_loops"),
    "episode seeds that never advance": ("training/collect.py", "(now.seed[over] + config.envs)", "now.seed[over]", "collector"),
    "Q-learning bootstrapping from masked actions": ("agents/q_learning.py", ", rollout.next_mask)", ")", "naive_loops"),
    "TRPO's step halved": ("agents/trpo.py", "step = direction * (", "step = 0.5 * direction * (", "naive_loops"),
    "clip_schedule ignored": ("agents/ppo.py", "scheduled(config.clip_schedule,", "scheduled(Constant(),", "naive_loops"),
    "a hidden gain of 1 for √2": ("nn/modules.py", "[2**0.5] * last", "[1.0] * last", "naive_loops"),
    "observations not centred": ("nn/moments.py", "x = rows - mean", "x = rows + 0 * mean", "naive_loops"),
    "the report's PPO slip: Â / r for Â · r": ("learning/losses.py", "return loss, loss", "return loss, -advantage / np.exp(log_ratio)", "objectives"),
    "the report's PPO slip: no gradient on either side of the clip": ("learning/losses.py", "np.where(loss < cap,", "np.where(np.abs(np.expm1(log_ratio)) > 0.02,", "objectives"),
    "the report's return, which skips the first reward": ("learning/returns.py", "x.swapaxes(0, -2).copy()", "np.roll(x, -1, -2).swapaxes(0, -2).copy()", "returns"),
    "the report's fan-in, multiplied": ("nn/modules.py", "/ np.sqrt(self.inputs)", "* self.inputs", "modules"),
    "Adam without bias correction": ("nn/optimizers.py", "rate / _correction(config.beta1, new.count)", "rate", "optimizers"),
    "RMSProp's ε inside the root": ("nn/optimizers.py", "(np.sqrt(v) + config.epsilon)", "np.sqrt(v + config.epsilon)", "optimizers"),
    "a float64 rate that widens float32": ("nn/optimizers.py", "np.asarray(factor, as_reals(array).dtype)", "np.asarray(factor)", "optimizers"),
    "a gradient norm taken across seeds": ("nn/optimizers.py", "np.sqrt(np.vecdot(gradient, gradient))[..., None]", "np.linalg.norm(gradient)", "optimizers"),
    "a time limit taken for an ending": ("agents/ppo.py", "terminated=rollout.terminated", "terminated=rollout.done", "naive_loops"),
    "an advantage that crosses a time limit": ("learning/returns.py", "np.logical_or(terminated, truncated)", "terminated", "returns"),
    "bootstrapping from the wrong observation": ("agents/trpo.py", "after=True", "after=False", "naive_loops"),
    "Q-learning that bootstraps after an ending": ("agents/q_learning.py", "terminated=rollout.terminated", "terminated=False", "theorems"),
    "tanh's derivative without the square": ("nn/activations.py", "np.square(y)", "y.copy()", "modules"),
    "a softmax that overflows": ("nn/activations.py", "z - np.maximum.reduce(z, -1, keepdims=True)", "z", "modules"),
    "an entropy bonus with the wrong sign": ("learning/descent.py", "d_outputs -= entropy_bonus", "d_outputs += entropy_bonus", "objectives"),
    "ln σ's gradient without its −1": ("nn/gaussian.py", "squared - 1)", "squared)", "heads"),
    "merged variances that forget the gap between means": ("nn/moments.py", " + share * (1 - share) * gap * gap", "", "returns"),
    "γᵗ off by one": ("agents/reinforce.py", "gamma**rollout.t", "gamma ** (rollout.t + 1)", "theorems"),
    "a line search that ignores the KL bound": ("agents/trpo.py", "kl <= config.max_kl and ", "", "objectives"),
    "a short seed's optimizer that keeps stepping": ("learning/descent.py", "network=network, moments=moments)", "network=network, moments=new.moments)", "agents"),
    "values left in normalised units": ("policies/network_policy.py", " * align(self.reward_scale, len(steps))", "", "policies"),
    "an update that writes into its input": ("nn/optimizers.py", "    norm = np.sqrt(", "    gradient *= 0.99\n    norm = np.sqrt(", "purity"),
    "DQN's target network choosing its own action": ("agents/dqn.py", "picking = forward(q,", "picking = forward(target,", "replay_agents"),
    "an n-step return that crosses a reset": ("training/buffer.py", "np.minimum(self.steps_left(rows), ", "np.minimum((self.rows.stop - 1 - rows) // self.envs + 1, ", "buffer"),
    "SAC without the squashing's share of ln π": ("nn/squashed.py", " + 2 * action * d_log_prob[..., None]", "", "heads"),
    "TD3 exploring with smoothing_std": ("agents/td3.py", "std=config.exploration_std", "std=config.smoothing_std", "replay_agents"),
    "hindsight's bounds without the reward scale": ("learning/off_policy.py", "/ align(policy.reward_scale, batches.reward.ndim)", "/ 1", "replay_agents"),
    "--stop-at confirming on the usual seeds": ("workers/examiner.py", 'seeds=_new_seeds(alone, "confirm"), skip=skip', "skip=skip", "confirmation"),
    "soft targets without the entropy on the way": ("agents/sac.py", "(batch.extra - batch.discount", "(-batch.discount", "default_laws"),
    "TQC learning expectiles": ("agents/tqc.py", "huber: NonNegative = 0.0", "huber: NonNegative = 1.0", "default_laws"),
    "a magnet that never moves": ("agents/self_play.py", "calm**2 * speed", "0", "naive_loops"),
    "a cost that is paid out": ("learning/limits.py", "reward = reward - align(", "reward = reward + align(", "limits"),
    "a price that forgets its integral": ("learning/limits.py", "within(state.integral + gain", "within(gain", "limits"),
}  # fmt: skip


def first_failure(copy: Path, first: str) -> str | None:
    """The first law that fails in this copy of the project."""
    env = os.environ | {
        "HYPOTHESIS_PROFILE": "no-shrinking",
        "PYTHONPATH": str(copy),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    for target in (*map(str, copy.glob(f"tests/**/test_{first}.py")), "tests/spec"):
        command = [sys.executable, "-m", "pytest", "-x", "-q", "-n0", "-m", "", "--tb=no", target]
        done = subprocess.run(command, cwd=copy, env=env, capture_output=True, text=True)
        if failed := re.search(r"^FAILED \S+::(\w+)", done.stdout, re.MULTILINE):
            return failed[1]
        if done.returncode:
            sys.exit(f"The tests did not run:\n{done.stdout}{done.stderr}")
    return None


def main() -> None:
    chosen = {name: bug for name, bug in BUGS.items() if " ".join(sys.argv[1:]) in name}
    caught = 0
    with TemporaryDirectory() as scratch:
        copy = Path(scratch)
        shutil.copy(ROOT / "pyproject.toml", copy)
        for folder in ("purerl", "tests", "docs", "tools"):
            shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
        if law := first_failure(copy, "records"):
            sys.exit(f"{law} fails with no bug planted.")
        for name, (file, right, wrong, first) in chosen.items():
            source = (path := copy / "purerl" / file).read_text("utf-8")
            if source.count(right) != 1:
                sys.exit(f"{file} should hold {right!r} exactly once. Update this bug: {name}")
            path.write_text(source.replace(right, wrong), "utf-8")
            law = first_failure(copy, first)
            path.write_text(source, "utf-8")
            caught += law is not None
            print(f"{name}\n    {f'caught by {law}' if law else 'MISSED'}", flush=True)
    print(f"{caught} of {len(chosen)} caught")
    sys.exit(caught < len(chosen))


if __name__ == "__main__":
    main()
