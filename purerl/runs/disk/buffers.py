"""A seed's replay buffer on disk: chunks that are written once, and deleted once it has moved past them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from purerl.core.errors import InputError
from purerl.core.nesting import unpacked
from purerl.core.replay import ReplayConfig
from purerl.core.spaces import leaves
from purerl.runs.disk.checkpoints import read_chunk, stated_checksum, write_chunk
from purerl.training.buffer import Chunk, is_worth_storing, joined, oldest_needed
from purerl.workers.job import Checkpoint


class StoredBuffer:
    """The chunks in `folder` that a checkpoint at `steps` needs. Each file is named by its rows."""

    def __init__(self, folder: Path, config: ReplayConfig, steps: int) -> None:
        self._folder, self._config, self._steps = folder, config, steps

    def __iter__(self) -> Iterator[Chunk]:
        return map(read_chunk, self._needed())

    def checksums(self) -> dict[str, str]:
        return {path.name: stated_checksum(path) for path in self._needed()}

    def require_whole(self, checkpoint: Checkpoint, noted: Mapping[str, str]) -> None:
        """It may have been dropped altogether. A missing or foreign part would mislead the run."""
        end, problem = None, "has lost part of the replay buffer"
        for path in self._needed():
            chunk = read_chunk(path)
            if chunk.start != (end or chunk.start) or (chunk.start, chunk.end) != _rows(path):
                break
            if end is None and chunk.start > oldest_needed(self._config, self._steps) and not chunk.is_first:
                break
            if not (
                noted.get(path.name) == stated_checksum(path) if noted else _may_be_own(chunk, checkpoint)
            ):
                problem = f"holds {path.name}, which is of another seed or run"
                break
            end = chunk.end
        if self._needed() and end != self._steps:
            raise InputError(
                f"{self._folder} {problem}. Restore it, or delete that whole folder to go on with an empty "
                "buffer."
            )

    def append(self, chunks: Sequence[Chunk]) -> None:
        """Store what is new, up to `steps`. An interrupted call can be repeated."""
        stored = max((_rows(path)[1] for path in self._files()), default=0)
        chunks = [chunk for chunk in chunks if stored < chunk.end <= self._steps]
        group: list[Chunk] = []
        for chunk in chunks:
            group += [chunk] * (chunk.end > oldest_needed(self._config, self._steps))
            if group and (chunk is chunks[-1] or is_worth_storing(self._config, chunk.end - group[0].start)):
                write_chunk(joined(group), self._folder / f"{group[0].start:012}-{chunk.end:012}.safetensors")
                group = []

    def tidy(self) -> None:
        """Delete the chunks that are too old, and any that a lost checkpoint was to count."""
        for path in set(self._files()) - set(self._needed()):
            path.unlink()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(f"{'[0-9]' * 12}-{'[0-9]' * 12}.safetensors"))

    def _needed(self) -> list[Path]:
        oldest = oldest_needed(self._config, self._steps)
        return [path for path in self._files() if oldest < _rows(path)[1] <= self._steps]


def _rows(path: Path) -> tuple[int, ...]:
    return tuple(map(int, path.stem.split("-")))


def _may_be_own(chunk: Chunk, checkpoint: Checkpoint) -> bool:
    """A checkpoint of format 2 notes no checksums. It does show the spaces, and where the last steps led."""
    space, position = checkpoint.state.agent.policy.spaces.observation, checkpoint.state.position
    shapes = [part.shape[1:] for part in chunk.reached], chunk.action.shape[1:]
    if shapes != ([leaf.shape for leaf in leaves(space)], checkpoint.trail.shape[2:]):
        return False
    goes_on = (position.age > 0) & (chunk.end == checkpoint.state.steps)
    last = unpacked(space, [part[-len(goes_on) :] for part in chunk.reached])
    return np.array_equal(last[goes_on], position.observation[goes_on])
