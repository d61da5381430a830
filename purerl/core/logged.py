"""A log of steps, in the one form that every table is read into."""

import numpy as np

from purerl.core.records import Array, Frozen, derived, record, seal
from purerl.core.spaces import Spaces


@record
class Logged:
    """Rows sorted by episode and then by time. Within an episode, row i + 1 is what row i led to."""

    spaces: Spaces
    observation: Frozen
    """Flattened as a rollout's, `[rows, features]`. It is float32, unless that loses digits that matter."""
    action: Frozen
    """As a rollout holds them, `[rows, parts]`: choices counted from 0, then numbers scaled to [−1, 1]."""
    reward: Frozen | None = None
    """`[rows]`, if the table has rewards."""
    borders: Frozen
    """`[episodes + 1]`: the row at which each episode begins, and then the number of rows."""
    terminated: Frozen
    """`[episodes]`: nothing follows the last step. Any other episode was cut short."""
    final_observation: Frozen
    """`[episodes, features]`: what the last step led to. It is 0 unless `has_final`."""
    has_final: Frozen
    """`[episodes]`: whether the table says what the last step led to."""
    mask: Frozen | None = None
    """The actions that were allowed, `[rows, mask_size]`."""
    probability: Frozen | None = None
    """`[rows]`: the logged action's probability, or its density in the table's own units."""
    sha256: str = ""
    """A hash of what was understood, which does not depend on how the table was saved."""
    notes: tuple[str, ...] = ()
    """What was inferred or mended."""

    def __post_init__(self) -> None:
        spaces, rows, episodes = self.spaces, self.rows, self.episodes
        if episodes < 1 or self.borders[0] != 0 or self.borders[-1] != rows or self.lengths.min() < 1:
            raise ValueError(f"borders should rise from 0 to the number of rows, {rows}")
        for name, shape in {
            "observation": (rows, spaces.features),
            "action": (rows, len(spaces.action_counts) + spaces.action_numbers),
            "reward": (rows,),
            "terminated": (episodes,),
            "final_observation": (episodes, spaces.features),
            "has_final": (episodes,),
            "mask": (rows, spaces.mask_size),
            "probability": (rows,),
        }.items():
            if (array := getattr(self, name)) is not None and array.shape != shape:
                raise ValueError(f"{name} has shape {array.shape}, but needs {shape}")

    @property
    def rows(self) -> int:
        return len(self.observation)

    @property
    def episodes(self) -> int:
        return len(self.borders) - 1

    @derived
    def lengths(self) -> Array:
        """The steps of each episode."""
        return seal(np.diff(self.borders))

    @derived
    def returns(self) -> Array | None:
        """The sum of each episode's rewards."""
        return None if self.reward is None else seal(np.add.reduceat(self.reward, self.borders[:-1]))
