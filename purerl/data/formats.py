"""From a file of any format, or from columns in memory, to a `Table`."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.core.spaces import Group, Space
from purerl.data.table import TEXT, Table
from purerl.data.text_files import read_csv
from purerl.envs.spaces import describe
from purerl.experiments.data_config import DataConfig
from purerl.system.commands import require


def open_table(config: DataConfig, columns: Any, actions: Sequence[str]) -> Table:
    if columns is not None:
        return _table(config.file or "The table", columns)
    if not config.file:
        raise InputError("data.file is not set. Name a table with --data FILE.")
    if config.file.startswith("minari:"):
        return _minari(config.file)
    if not (path := Path(config.file).expanduser()).is_file():
        raise InputError(f"There is no file {path}.")
    readers = {".npz": _npz, ".parquet": _parquet, ".pq": _parquet, ".h5": _hdf5, ".hdf5": _hdf5}
    try:
        if (suffix := path.suffix.lower()) in (".csv", ".tsv", ".txt", ""):
            return read_csv(path, config, actions)
        if suffix in readers:
            return readers[suffix](path)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    raise InputError(f"{path} should be a .csv, .parquet, .npz, .h5 or .hdf5 file. Save it as one of those.")


def _table(label: str, given: Any) -> Table:
    """An array with several numbers in a row becomes the columns NAME_0, NAME_1 and so on."""
    if not hasattr(given, "keys"):
        raise InputError(f"data should be a file, a mapping of columns or a DataFrame, not {given!r:.60}.")
    columns: dict[str, Array] = {}
    if any(levels := getattr(getattr(given, "index", None), "names", ())):
        given = given.reset_index([name for name in levels if name and name not in given])
    for name, values in given.items():
        try:
            array = _array(values)
        except ValueError:
            raise InputError(f"{label}: the rows of the column {name!r} differ in length.") from None
        if str(name) in columns:
            raise InputError(f"{label} has two columns called {name!r}. Rename one.")
        if array.ndim == 1:
            columns[str(name)] = array
        elif array.ndim and array.size:
            flat = array.reshape(len(array), -1)
            columns |= {f"{name}_{place}": column for place, column in enumerate(flat.T)}
    return Table(label, columns)


def _array(values: Any) -> Array:
    array = np.asarray(values)
    if array.dtype == object and array.ndim == 1 and len(array):
        if np.ndim(array[0]):
            return _array(np.stack(array.tolist()))
        cells = (cell.decode() if isinstance(cell, bytes) else cell for cell in array)
        return np.array(["" if cell is None else str(cell) for cell in cells], TEXT)
    return array.astype(TEXT) if array.dtype.kind in "SU" else array


def _npz(path: Path) -> Table:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is no .npz file, or is damaged.")
    with np.load(path, allow_pickle=False) as arrays:
        try:
            columns = dict(arrays)
        except ValueError:
            raise InputError(
                f"{path} holds pickled objects, which could run code. Save plain arrays."
            ) from None
    return _table(str(path), columns)


def _parquet(path: Path) -> Table:
    require("parquet", "A Parquet file", "pyarrow")
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as file:
        stored = ParquetFile(file).read()
    return _table(str(path), {name: stored[name].to_numpy() for name in stored.column_names})


def _hdf5(path: Path) -> Table:
    require("hdf5", "An HDF5 file", "h5py")
    import h5py

    with h5py.File(path, "r") as file:
        arrays = {name: item[()] for name, item in file.items() if isinstance(item, h5py.Dataset)}
    if not arrays:
        raise InputError(f"{path} has no arrays at its top level. If it is Minari's, use --data minari:ID.")
    discrete = arrays.get("discrete_action")
    kind = None if discrete is None else "choice" if discrete else "number"
    return _table(str(path), arrays)._replace(action_kind=kind)


def _minari(label: str) -> Table:
    # Minari would follow a path too, and make whatever environment the data set there names.
    if not re.fullmatch(r"[-\w]+(/[-\w]+)*", name := label.removeprefix("minari:")):
        raise InputError(f"{label} is no id of Minari's, such as minari:D4RL/door/human-v2.")
    require("minari", "A Minari data set", "minari", "h5py")
    import minari

    try:
        stored = minari.load_dataset(name, download=False)
    except FileNotFoundError:
        raise InputError(f"{label} is not on this machine. Fetch it with: minari download {name}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{label} cannot be read: {error}") from None
    spaces = describe(stored.observation_space, stored.action_space)
    episodes: list[Mapping[str, Array]] = []
    for number, episode in enumerate(stored.iterate_episodes()):
        seen = _side_by_side(spaces.observation, episode.observations)
        own = {
            "episode": np.full(len(seen) - 1, number),
            "observation": seen[:-1],
            "next_observation": seen[1:],
        }
        own |= {"action": _side_by_side(spaces.action, episode.actions), "reward": episode.rewards}
        episodes.append(own | {"terminated": episode.terminations, "truncated": episode.truncations})
    if not episodes:
        raise InputError(f"{label} has no episodes.")
    columns = {key: np.concatenate([each[key] for each in episodes]) for key in episodes[0]}
    return _table(label, columns)._replace(spaces=spaces)


def _side_by_side(space: Space, batch: Any) -> Array:
    if isinstance(space, Group):
        parts = zip(space.keys, space.parts, strict=True)
        return np.concatenate([_side_by_side(part, batch[key]) for key, part in parts], axis=1)
    return np.reshape(batch, (len(batch), -1))
