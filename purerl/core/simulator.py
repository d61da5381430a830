"""What the training loop needs to know of environments."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from purerl.core.agent import Behaviour
from purerl.core.errors import RunError
from purerl.core.records import Array


class Outcome(NamedTuple):
    """One step's results, with a row for each slot that was stepped."""

    observation: Array
    reward: Array
    terminated: Array
    truncated: Array
    mask: Array | None = None


class Simulator(Protocol):
    """Numbered slots with one environment in each. None ever resets itself. `slots` are ascending.

    An environment's function may return one. It then also has `num_envs`, and the `observation_space` and
    `action_space` of one slot. Its observations and actions have a row for each of `slots`, and those of a
    Dict or Tuple are a dict or tuple of such batches. Inside the training loop they are flat.
    """

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        """Start an episode in each of `slots`. Returns the observations, and action masks if any."""

    def step(self, slots: Array, actions: Array) -> Outcome:
        """Step `slots`, and leave the others as they are."""

    def info(self, slot: int) -> Mapping[str, Any]:
        """What the environment said beside its last step."""


@runtime_checkable
class SelfResetting(Protocol):
    """A simulator that cannot reset one slot from a seed, so that its episodes cannot be replayed."""

    def idle(self, slots: Array) -> Array:
        """Which of `slots` will ignore the next action, and only then show their episode's start."""

    def accompany(self, policy: Behaviour, slots: Array, *, sample: bool) -> None:
        """Have `policy` choose the next actions of the rows that no slot uses, which may bear on `slots`.

        `slots` are `[*stack, env]`, so that each member of a stack plays beside its own slots.
        """


class SlotError(RunError):
    """An environment misbehaved. Whoever steps it knows the seed and the step, and adds them."""

    def __init__(self, slot: int, problem: str, *, resetting: bool = False) -> None:
        super().__init__(problem)
        self.slot, self.resetting = slot, resetting

    def placed(self, environment: str, age: int, context: str) -> RunError:
        moment = "on reset (step 0 of an episode)" if self.resetting else f"at step {age + 1} of an episode"
        return RunError(f"{environment} failed {moment}, {context}: {self}")


class VoidStep(Exception):
    """A simulator's last results do not count, and it has mended the cause. Replay its episodes."""
