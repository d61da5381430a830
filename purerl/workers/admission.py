"""All that can be found wrong before training: the environment, its fit to the agent, and the size."""

import logging
import os
import pickle
import queue
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any

from purerl.agents.ppo import PPOConfig
from purerl.core.agent import Behaviour
from purerl.core.errors import InputError, RunError
from purerl.core.replay import ReplayConfig
from purerl.core.simulator import SlotError
from purerl.core.spaces import Spaces
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.goal_trial import find_relabelling
from purerl.envs.goals import Unfit
from purerl.envs.making import EnvFactory
from purerl.envs.probing import ONE_COPY, TROUBLE, Habits
from purerl.envs.source import Source, source_of
from purerl.experiments.experiment import Experiment
from purerl.experiments.variation import extremes
from purerl.learning.encoders import encoder_note
from purerl.system.machine import one_thread, require_memory
from purerl.training.buffer import row_bytes
from purerl.workers.collectors import batching_note
from purerl.workers.process import Child, Failure, Inbox, pickled, receive, stop
from purerl.workers.scorable import learners, require_scorable

MAX_NUMBERS = 10**9
BYTES_A_NUMBER = 32
"""An update holds each feature, logit and hidden unit several times, some of them in float64."""
LEAST_PATIENCE_SECONDS, PATIENCE_FACTOR = 3.0, 10
"""The second copy may take so many times as long as the first did."""

_known: dict[tuple[str, bytes], Habits] = {}


def admit(experiment: Experiment, factory: EnvFactory | None = None) -> Source:
    """The experiment's environment, once it is clear that training can go ahead."""
    source = source_of(experiment.env, factory)
    require_fit(experiment, source.spaces)
    return admit_to(experiment, examined(source))


def admit_to(experiment: Experiment, source: Source) -> Source:
    """The same for an environment that has been examined, and whose spaces fit the agent."""
    require_scorable(experiment, source)
    _require_nothing_carried(source)
    if source.habits.competes and learners(source) > 1 and not (experiment.game and experiment.game.compete):
        logging.getLogger("purerl").warning(
            "These players seem to compete, so their total return says little. Try the preset self-play."
        )
    if note := encoder_note(source.spaces, getattr(experiment.agent, "encoder", "dense")):
        logging.getLogger("purerl").info(note)
    if note := batching_note(source, experiment.agent):
        logging.getLogger("purerl").warning(note)
    require_copies(source.habits, experiment.seeds)
    _require_time_for_a_rollout(experiment, source)
    unused: dict[str, str] = {}
    if isinstance(config := experiment.agent, ReplayConfig):
        _require_room_for_a_buffer(config, source.spaces, experiment.steps)
        if source.spaces.goals:
            source, unused = _with_relabelling(source, config)
    unused |= source.fitted(config).without_effect(source.spaces)
    for name in unused.keys() & set(experiment.changed):
        raise InputError(f"agent.{name} would have no effect, since {unused[name]}.")
    return source


def _require_nothing_carried(source: Source) -> None:
    """An environment that is made anew for each episode would never get past the start of its data."""
    if first := {name: extremes(values)[0] for name, values in source.config.vary.items()}:
        habits = examined(source_of(source.config.with_arguments(first), source.factory)).habits
        if habits.carried:
            lost = ", ".join(habits.carried)
            said = f"env.vary makes the environment anew for each episode, which loses {lost}."
            if not habits.repeats:
                raise InputError(f"{said} Have reset choose its place from self.np_random instead.")
            logging.getLogger("purerl").warning(said)


def _with_relabelling(source: Source, config: ReplayConfig) -> tuple[Source, dict[str, str]]:
    """Where it cannot be made right, the run goes without. A `relabel` above 0 then has no effect."""
    try:
        if not replace(config, relabel=1).relabels(source.spaces):
            raise Unfit("a stored memory belongs to the goal that its episode really had")
        with borrowed_generators, source.guarded().checked(1) as simulator:
            return source._replace(relabelling=find_relabelling(simulator, repeats=source.habits.repeats)), {}
    except (Unfit, SlotError) as reason:
        if not config.relabel:
            return source, {}
        logging.getLogger("purerl").warning(f"Goals are not relabelled, since {str(reason).splitlines()[0]}.")
        return source, {"relabel": str(reason)}


def _require_time_for_a_rollout(experiment: Experiment, source: Source) -> None:
    """A run can stop only between two rollouts."""
    config = experiment.agent
    if not experiment.time or experiment.is_offline or config.whole_episodes:
        return
    if (seconds := config.rollout_size * source.habits.step_seconds) > max(1, experiment.time):
        raise InputError(
            f"A rollout of {config.rollout_size:,} steps takes about {seconds:.0f} s here, more than "
            f"the time of {experiment.time:g} s. Give it longer, or lower agent.envs or agent.rollout_steps."
        )


def _require_room_for_a_buffer(config: ReplayConfig, spaces: Spaces, steps: int | None) -> None:
    """A run that is too short to fill the usual buffer needs room only for its steps."""
    rows = (
        min(config.buffer_size, steps)
        if steps and config.buffer_size <= ReplayConfig.buffer_size
        else config.buffer_size
    )
    require_memory(rows * row_bytes(spaces), f"A replay buffer of {rows:,} steps", "Lower agent.buffer_size.")


def require_fit(experiment: Experiment, spaces: Spaces) -> None:
    config = experiment.agent
    advice = "Lower agent.envs, agent.rollout_steps or agent.hidden."
    if (numbers := config.rollout_size * config.width(spaces)) > MAX_NUMBERS:
        raise InputError(f"A rollout would hold {numbers:,} numbers; the limit is {MAX_NUMBERS:,}. {advice}")
    if not config.whole_episodes:  # their rollouts are only as long as the episodes
        require_memory(BYTES_A_NUMBER * numbers, "A rollout", advice)
    agent = experiment.working_agent(spaces)
    _require_game_fits(experiment, spaces)
    with one_thread():
        state = agent.init(config, spaces, 0)
    if not isinstance(state, agent.state):
        raise InputError(
            f"The agent's init gives a {type(state).__name__}, but its state is a {agent.state.__name__}."
        )
    if not isinstance(policy := getattr(state, "policy", None), Behaviour):
        raise InputError(
            f"A state's policy must be a purerl.Behaviour, which a {type(policy).__name__} is not."
        )


def _require_game_fits(experiment: Experiment, spaces: Spaces) -> None:
    config = experiment.agent
    if not spaces.game:
        if experiment.game and experiment.game.compete:
            raise InputError("Self-play needs a game of several players. For one agent, use 'auto' or 'ppo'.")
        if experiment.game:
            raise InputError(
                "The settings of game would have no effect, since this environment has one agent."
            )
        return
    if not isinstance(config, PPOConfig):
        raise InputError(
            f"{config.name} trains one agent, and this is a game. Use 'team' for players who share an aim, "
            "or 'self-play' for players who compete."
        )
    unfit = {
        f"agent.{name}": getattr(config, name) for name in ("separate_heads", "memory_sees_reward", "levels")
    }
    for name, value in (
        unfit | {"--from": experiment.start_from, "--data": experiment.data, "--limit": experiment.env.limits}
    ).items():
        if value:
            raise InputError(f"{name} does not go with a game of several players.")


def examined(source: Source) -> Source:
    """The source with its habits found out, and its spaces as they really are.

    A user's environment is tried in a child process, where it can neither hang nor crash the command.
    """
    try:
        sent = pickled(source)
    except Exception:
        return source.with_habits(_here(source))
    key = os.getcwd(), sha256(sent).digest()
    habits = _known.get(key) or (None if source.from_a_library else _in_a_child(sent)) or _here(source)
    if habits.copies not in TROUBLE:  # trouble is tried again, since it may have been mended
        _known[key] = habits
    return source.with_habits(habits)


def require_copies(habits: Habits, seeds: int) -> None:
    """Refuse a run that would need copies which do not get on."""
    if habits.copies in TROUBLE:
        detail = f" ({habits.detail})" if habits.detail else ""
        raise InputError(f"{TROUBLE[habits.copies]}{detail} To train on a single copy, set {ONE_COPY}")
    if habits.overwrites and seeds > 1:
        raise InputError(
            f"Each seed opens the environment anew, even with {ONE_COPY}, and would overwrite "
            f"{habits.overwrites[0]}. Train one seed, or have the environment append to that file."
        )


def _here(source: Source) -> Habits:
    return deque(source.trials(), 1)[0]


def _in_a_child(sent: bytes) -> Habits | None:
    """None if it must be tried in this process, where any error then has its own type and traceback."""
    inbox = Inbox()
    try:
        child = Child(_serve, inbox, is_brief=True)
    except RunError:
        return None
    try:
        child.send(sent)
        if isinstance(receive(inbox)[1], Failure):  # it could not even import what it needs
            return None
        began = time.monotonic()
        _, alone = receive(inbox)
        if isinstance(alone, Failure):
            raise type(alone.error)(f"The environment crashed in a short trial. {alone.error}")
        patience = max(LEAST_PATIENCE_SECONDS, PATIENCE_FACTOR * (time.monotonic() - began))
        return alone and _after_the_second_copy(alone, inbox, patience)
    finally:
        stop([child])


def _after_the_second_copy(alone: Habits, inbox: Inbox, patience: float) -> Habits | None:
    try:
        last: Habits | Failure | None = pickle.loads(inbox.get(timeout=patience)[1])
    except queue.Empty:
        return _stuck(alone, f"The trial did not end within {patience:.0f} s.")
    return _stuck(alone, str(last.error)) if isinstance(last, Failure) else last


def _stuck(alone: Habits, detail: str) -> Habits:
    return replace(alone, detail=detail) if alone.copies in TROUBLE else alone


def _serve(requests: Iterator[Any]) -> Iterator[Habits | None]:
    logging.getLogger("purerl").disabled = True  # the parent has made a copy too, and said it all
    source = pickle.loads(next(requests))
    yield None
    try:
        with one_thread():
            yield from source.trials()
    except Exception:
        yield None
