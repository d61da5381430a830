"""The test that chooses nothing. It is played once the policy has been chosen, and nothing reads it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from purerl.core.errors import InputError
from purerl.core.keys import EPISODE_SEEDS, derive
from purerl.core.records import as_table
from purerl.core.stacks import digest
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment, adapter
from purerl.experiments.sections import EvalConfig
from purerl.policies import Policy
from purerl.runs.disk.folder import Folder
from purerl.runs.prepare import Prepared
from purerl.runs.readouts import Tested
from purerl.runs.results import RunResult, SeedResult
from purerl.runs.scores import score_of
from purerl.system import files
from purerl.workers.evaluation import closer_look


def with_test(
    folder: Folder, experiment: Experiment, runs: Sequence[SeedResult], source: Source | None = None
) -> tuple[SeedResult, ...]:
    """The results with their tests. A stored one is not played again, and none is without `source`."""
    if experiment.test is None:
        return tuple(runs)
    stored = _stored(folder)
    for run in runs if source else ():
        assert source
        policy = folder.policy(
            run.seed, best=folder.checkpoint(run.seed, best=True).exists() and not run.reached
        )
        if run.seed not in stored or stored[run.seed].digest != digest(policy):
            stored[run.seed] = _tested(policy, experiment, source, run.seed, fmean(run.score.lengths or [1]))
            files.write_json(folder.test, as_table(list(stored.values())))
    return tuple(replace(run, tested=stored.get(run.seed)) for run in runs)


def tests_of_the_leader(leader: RunResult, prepared: Prepared) -> tuple[Tested, ...]:
    """A study trains its runs without the test, so that nobody can choose by it. Only its winner takes it."""
    experiment = replace(leader.experiment, test=prepared.experiment.test)
    runs = with_test(Folder(leader.out), experiment, leader.runs, prepared.source)
    return tuple(run.tested for run in runs if run.tested)


def _stored(folder: Folder) -> dict[int, Tested]:
    try:
        found = adapter(list[Tested]).validate_json(folder.test.read_bytes()) if folder.test.exists() else []
    except ValueError:
        raise InputError(f"{folder.test} is damaged. Delete it, and the run has no test.") from None
    return {each.seed: each for each in found}


def _tested(policy: Policy, experiment: Experiment, source: Source, seed: int, length: float) -> Tested:
    """Validation begins with the episodes of the run's evaluations. The others are on unused seeds."""
    assert experiment.test
    usual = replace(experiment.eval, episodes=experiment.eval.episodes or EvalConfig.episodes)
    if experiment.env.limits:  # a few episodes cannot show whether one is kept
        usual = closer_look(experiment, length)
    own = replace(usual, episodes=experiment.test.episodes or usual.episodes)
    unused = int(derive(seed, "test")) % EPISODE_SEEDS
    validated, tested = (
        source._replace(config=source.config.with_arguments(each.kwargs)) for each in (usual, experiment.test)
    )
    return Tested(
        seed=seed,
        digest=digest(policy),
        training=score_of(policy, source, own, unused),
        validation=score_of(policy, validated, usual, seed),
        test=score_of(policy, tested, own, unused),
    )
