"""Scoring a policy, or a run's."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from purerl.core.stacks import stack
from purerl.envs.generators import borrowed_generators
from purerl.envs.making import EnvFactory
from purerl.envs.source import Source, source_of
from purerl.experiments.experiment import EnvConfig, EvalConfig
from purerl.experiments.overrides import given
from purerl.policies import Policy, as_policy
from purerl.runs.folder import find_run
from purerl.runs.loading import load_experiment
from purerl.system.blas import one_thread
from purerl.training.evaluate import Score
from purerl.workers.live import evaluate_stack


def evaluate(
    policy: Policy,
    env: str | EnvConfig | EnvFactory,
    *,
    episodes: int = 10,
    seed: int = 0,
    sample: bool = False,
    max_steps: int = 10_000,
) -> Score:
    """Play `episodes` greedy or sampled episodes, each cut after `max_steps`. `env` is as for `train`."""
    config = EnvConfig(id=env) if isinstance(env, str) else env
    source = source_of(config) if isinstance(config, EnvConfig) else source_of(EnvConfig(), config)
    return _score(
        source, EvalConfig(episodes=episodes, sample=sample, max_steps=max_steps), as_policy(policy), seed
    )


def evaluate_run(
    run_dir: str | Path,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    sample: bool = False,
    best: bool = False,
    max_steps: int | None = None,
    env: str | None = None,
    run_seed: int | None = None,
    allow: Collection[str] = (),
) -> dict[int, Score]:
    """The score of each seed's last or best policy, or of `run_seed`'s alone.

    By default each plays the episodes of its run's own evaluations. With `seed`, all play that seed's.
    The best policy plays the episodes after those, since they chose it.
    Actions are greedy unless `sample` is set. `env` replaces the id, and keeps arguments and wrappers.
    `allow` is as for `run`.
    """
    folder = find_run(run_dir, shipped=True)
    changes = given(**{"eval.episodes": episodes, "eval.max_steps": max_steps, "env.id": env, "seed": seed})
    experiment = load_experiment(folder.config, changes | {"eval.sample": sample}, allow=allow, trains=False)
    policies = {each: folder.policy(each, best=best) for each in folder.seeds(run_seed)}
    source = source_of(experiment.env)
    skip = folder.experiment().eval.episodes if best else 0  # those episodes chose it, and would flatter it
    return {
        each: _score(source, experiment.eval, policy, each if seed is None else seed, skip)
        for each, policy in policies.items()
    }


def _score(source: Source, config: EvalConfig, policy: Policy, seed: int, skip: int = 0) -> Score:
    with one_thread(), borrowed_generators:
        seen = source.as_seen_by(policy.spaces)
        return evaluate_stack(seen, config, stack([policy]), np.array([seed]), skip=skip)[0]
