"""What a folder's checkpoints hold."""

import tomllib
from typing import NamedTuple

from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import from_table
from purerl.runs.checkpoints import Notes
from purerl.workers.job import Checkpoint


class Past(NamedTuple):
    """The last checkpoint of each seed that has one, and its notes."""

    checkpoints: dict[int, Checkpoint]
    notes: dict[int, Notes]

    def trained_under(self) -> dict[int, Experiment]:
        """The settings of each seed whose checkpoint records them."""
        texts = {seed: each.settings for seed, each in self.notes.items() if each.settings}
        experiments = {text: from_table(tomllib.loads(text)) for text in set(texts.values())}
        return {seed: experiments[text] for seed, text in texts.items()}

    def step(self, seed: int) -> int:
        return int(self.checkpoints[seed].state.steps) if seed in self.checkpoints else 0
