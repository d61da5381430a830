"""All that can be found wrong before training: the environment, its fit to the agent, and the size."""

from purerl.core.errors import InputError
from purerl.core.spaces import Spaces
from purerl.envs.habits import ONE_COPY, TROUBLE
from purerl.envs.making import EnvFactory
from purerl.envs.source import Source, source_of
from purerl.experiments.experiment import Experiment
from purerl.system.blas import one_thread
from purerl.system.memory import require_memory

MAX_NUMBERS = 10**9
BYTES_A_NUMBER = 32
"""An update holds each feature, logit and hidden unit several times, some of them in float64."""


def admit(experiment: Experiment, factory: EnvFactory | None = None) -> Source:
    """The experiment's environment, once it is clear that training can go ahead."""
    source = source_of(experiment.env, factory)
    require_fit(experiment, source.spaces)
    source = source.examined()
    if (habits := source.habits).copies in TROUBLE:
        detail = f" ({habits.detail})" if habits.detail else ""
        raise InputError(f"{TROUBLE[habits.copies]}{detail} To train on a single copy, set {ONE_COPY}")
    return source


def require_fit(experiment: Experiment, spaces: Spaces) -> None:
    config = experiment.agent
    advice = "Lower agent.envs, agent.rollout_steps or agent.hidden."
    if (numbers := config.rollout_size * config.width(spaces)) > MAX_NUMBERS:
        raise InputError(f"A rollout would hold {numbers:,} numbers; the limit is {MAX_NUMBERS:,}. {advice}")
    if not config.whole_episodes:  # their rollouts are only as long as the episodes
        require_memory(BYTES_A_NUMBER * numbers, "A rollout", advice)
    with one_thread():
        experiment.working_agent().init(config, spaces, 0)
