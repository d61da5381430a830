"""A job is some seeds of one experiment, trained as one stack. Working on it yields reports."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from purerl.core.agent import Behaviour
from purerl.core.logged import Logged
from purerl.core.records import Frozen, record, settings
from purerl.core.replay import ReplayConfig
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment
from purerl.policies import Policy
from purerl.training.buffer import Chunk
from purerl.training.evaluate import Score
from purerl.training.logs import split
from purerl.training.loop import Episode, TrainState
from purerl.workers.rating import Rival

Starts: TypeAlias = Mapping[int, Policy]
"""Stored policies to start from, by the seed that trained each."""
HELD_FOR_THE_ESTIMATE = 0.2


@settings
class Reached:
    """A seed has met its target, and `confirmation` is its score on fresh episodes."""

    target: float
    seconds: float | None
    """How long it had trained, with evaluations and without interruptions. None if it began untimed."""
    confirmation: Score
    is_first: bool = True
    """False if an evaluation had met the target before it was set. It may then have been reached sooner."""


@record
class Checkpoint:
    """One seed, between two updates."""

    state: TrainState
    trail: Frozen
    """The latest actions `[time, env, parts]`, which replay the episodes in progress."""
    attributes: Mapping[str, int] | None = None
    """Checksums of what the environments held, which show whether a replay brings all of it back."""
    recent: tuple[float, ...] = ()
    """The returns of the latest training episodes."""
    score: Score | None = None
    """The latest evaluation."""
    sampled: Score | None = None
    """The last evaluation again with sampled actions, if greedy ones fell far below training."""
    best_return: float | None = None
    """The best evaluation's return, or its `eval.metric`."""
    best_excess: float = 0
    """How far that may have been over its limits."""
    seconds: float = 0
    """How long it has trained. Only a run that has had a target from its start counts this."""
    reached: Reached | None = None
    watched: float | None = None
    """A target that every evaluation so far has either missed or been tested for."""
    confirmations: int = 0
    """How often it has tried to confirm a target."""
    earliest: tuple[float, ...] = ()
    """The returns of the first training episodes."""
    has_learned: bool = True
    """Whether any update has reported metrics."""
    random: Score | None = None
    """Random play on the episodes of the last evaluation, if the run seemed to have failed."""
    idle: Score | None = None
    """The same for doing nothing, where the actions are numbers."""
    lengths: tuple[int, ...] = ()
    """Those of the `recent` episodes."""
    evaluated_at: int = 0
    """The step of the latest evaluation."""
    evaluation_steps: int = 0
    """The steps of its evaluations, as far as they count for `eval.ratio`."""
    timed_out: str | None = None
    """If `time` ended it here, the digest of its best policy so far. `score` is then that one's."""
    chosen: str | None = None
    """The same at the end of a run with limits, whose last policy may be on the wrong side of them."""
    rivals: tuple[Rival, ...] = ()

    def has_watched(self, target: float) -> bool:
        """Whether training would have stopped no sooner, had it always had this target."""
        return target == self.watched or self.best_return is None or self.best_return < target

    def has_reached(self, target: float | None) -> bool:
        return target is not None and self.reached is not None and self.reached.target >= target

    def is_done(self, experiment: Experiment) -> bool:
        is_over = self.timed_out is not None or self.has_reached(experiment.stop_at)
        return is_over or bool(experiment.budget.is_spent(self.state))

    def share_done(self, experiment: Experiment) -> float:
        budget = experiment.budget
        return 1 if self.is_done(experiment) else int(budget.used(self.state)) / budget.total


def steps_of(checkpoints: Mapping[int, Checkpoint], seed: int) -> int:
    """A seed without a checkpoint has taken none."""
    return int(checkpoints[seed].state.steps) if seed in checkpoints else 0


class Guidance(NamedTuple):
    """What a run learns from beside the rewards of its own steps."""

    logged: Logged | None = None
    teacher: Behaviour | None = None

    def parts(self, experiment: Experiment) -> tuple[Logged | None, Logged | None]:
        """The part of the log that is learned from, and any that is held back."""
        share = getattr(experiment.agent, "held_back", 0)
        if self.logged and self.logged.reward is not None and not experiment.env.id:
            share = max(share, HELD_FOR_THE_ESTIMATE)
        return split(self.logged, share) if self.logged and share else (self.logged, None)


class Job(NamedTuple):
    experiment: Experiment
    source: Source
    seeds: Sequence[int]
    checkpoints: Sequence[Checkpoint] = ()
    """One for each seed, or none at the start."""
    experience: Mapping[int, Iterable[Chunk]] = {}
    """What each seed's replay buffer held at its checkpoint."""
    children: int = 0
    """How many child processes help."""
    shares: bool = False
    """Whether they step environments too."""
    splits: bool = False
    """Whether a child process fits PPO's critic."""
    starts: Mapping[int, Policy] = {}
    """What seeds without a checkpoint start from, if not from nothing."""
    guidance: Guidance = Guidance()
    best: Mapping[int, Policy] = {}
    """The best policy of each seed with a checkpoint, if the job may have to hand that over."""
    seconds: float | None = None
    """How long it may take."""
    races: bool = False
    """It reports promptly and keeps each policy that it evaluates, and the race gives the final score."""
    spare_steps: int = 0
    """Steps of evaluation that it may take beyond `eval.ratio`."""

    @property
    def collects_here(self) -> bool:
        """Whether this process takes a share of the collection too.

        An agent with replay is busy learning. A user's simulator may crash, which only a parent can report.
        """
        return self.source.from_a_library and not isinstance(self.experiment.agent, ReplayConfig)


class Row(NamedTuple):
    """Named numbers about one seed at one moment."""

    seed: int
    update: int
    step: int
    episode: int
    values: Mapping[str, float | None]


class Report(NamedTuple):
    """All that happened since a job's last report."""

    checkpoints: dict[int, Checkpoint]
    best: dict[int, Policy]
    """The policies that beat their seed's earlier evaluations."""
    episodes: list[Episode]
    metrics: list[Row]
    evaluations: list[Row]
    notices: list[str]
    """What resuming could not bring back."""
    chunks: list[tuple[int, Chunk]]
    """What each seed has added to its replay buffer."""
    kept: list[tuple[int, int, Policy]]
    """The seed, the step and the policy, for each that is to be kept."""

    @classmethod
    def empty(cls) -> "Report":
        return cls({}, {}, [], [], [], [], [], [])

    def followed_by(self, later: "Report") -> "Report":
        return Report(
            self.checkpoints | later.checkpoints,
            self.best | later.best,
            self.episodes + later.episodes,
            self.metrics + later.metrics,
            self.evaluations + later.evaluations,
            self.notices + later.notices,
            self.chunks + later.chunks,
            self.kept + later.kept,
        )
