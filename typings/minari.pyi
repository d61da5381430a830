from collections.abc import Iterator
from typing import Any

class MinariDataset:
    observation_space: Any
    action_space: Any
    def iterate_episodes(self) -> Iterator[Any]: ...

def load_dataset(dataset_id: str, download: bool = False) -> MinariDataset: ...
