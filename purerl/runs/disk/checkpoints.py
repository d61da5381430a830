"""The stored format: safetensors, with JSON for all that is not an array. Loading runs no code."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from purerl.agents import NAMES, agent_named
from purerl.core.agent import Behaviour
from purerl.core.errors import InputError, NotLoaded
from purerl.core.records import Array, as_table, descendants, record
from purerl.experiments.experiment import Experiment, adapter
from purerl.learning.limits import Price
from purerl.learning.per_player import GameState
from purerl.policies import POLICIES, Policy, as_policy
from purerl.policies.lineup import Lineup
from purerl.runs.disk.migrations import MIGRATIONS
from purerl.system import files
from purerl.system.commands import quoted
from purerl.training.buffer import Chunk
from purerl.workers.job import Checkpoint

FORMAT_VERSION = 3


class Notes(NamedTuple):
    """What a checkpoint says of its folder, so that an edit or a loss shows. Older ones say less."""

    settings: str | None
    """The TOML that it was trained under."""
    columns: dict[str, list[str]]
    """Of each log, by its file's name."""
    rows: dict[str, int]
    """How many rows its seed has in each log."""
    buffer: dict[str, str] = {}  # noqa: RUF012
    """The checksum of each file of its replay buffer, by the file's name."""


def save_policy(policy: Policy, path: str | Path) -> None:
    """Write one policy, with its normaliser and spaces, to a file that `load_policy` opens."""
    write_policy(as_policy(policy), files.output_file(path, kind=".safetensors"))


def write_policy(policy: Policy, path: Path) -> None:
    _write(path, {"policy": _policy_table(policy)})


def save_checkpoint(checkpoint: Checkpoint, agent: str, notes: Notes, path: Path) -> None:
    training = as_table(checkpoint)
    agent_state = training["state"]["agent"]
    for own in (
        agent_state,
        *(agent_state["learners"] if isinstance(checkpoint.state.agent, GameState) else ()),
    ):
        del own["policy"]
    policy = _policy_table(checkpoint.state.agent.policy)
    _write(path, {"policy": policy, "agent": agent, "training": training, "notes": notes._asdict()})


def read_notes(path: Path) -> Notes:
    with _reading(path) as contents:
        if "notes" in contents:
            return Notes(**contents["notes"])
        episodes = contents["training"]["state"]["episodes"] if "training" in contents else 0
        return Notes(None, {}, {"episodes.csv": int(episodes)})


def read_policy(path: Path) -> Policy:
    with _reading(path) as contents:
        return cast(Policy, _policy_in(contents))


def _policy_table(policy: Policy) -> dict[str, Any]:
    """A policy from outside the package also has the name of its class."""
    kind, table = type(policy), dict(as_table(policy))
    return table if kind in POLICIES.values() else table | {"class": f"{kind.__module__}:{kind.__qualname__}"}


def _policy_in(contents: Mapping[str, Any], *, needed: bool = True) -> Any:
    """No module is imported for it. A policy that is not `needed` stays a table if its code is not loaded."""
    table = dict(contents["policy"])
    try:
        if name := table.pop("class", None):
            kinds = {f"{kind.__module__}:{kind.__qualname__}": kind for kind in descendants(Behaviour)}
            if name not in kinds:
                raise NotLoaded(name)
        return adapter(kinds[name] if name else POLICIES[table["kind"]]).validate_python(table)
    except NotLoaded:
        if needed:
            raise
        return table


@record
class _PolicyAlone:
    """Stands for the state of an outside agent that is not loaded."""

    policy: Any


def read_checkpoint(path: Path, experiment: Experiment) -> Checkpoint:
    with _reading(path) as contents:
        if "training" not in contents:
            raise InputError(f"{path} holds a policy alone, without the state of its training.")
        state = contents["training"]["state"]
        name, agent = contents["agent"], experiment.algorithm
        if name != experiment.agent.name:
            agent = agent_named(name) if name in NAMES else None
        fields = {**(state["agent"] if agent else {}), "policy": _policy_in(contents, needed=bool(agent))}
        kind = agent.state if agent else _PolicyAlone
        if agent and isinstance(fields["policy"], Lineup):
            pairs = zip(fields["learners"], fields["policy"].members, strict=True)
            fields["learners"] = [
                adapter(kind).validate_python(own | {"policy": each}) for own, each in pairs
            ]
            kind = GameState
        state["agent"] = adapter(kind).validate_python(fields)
        state["prices"] = [adapter(Price).validate_python(each) for each in state.get("prices", ())]
        checkpoint: Checkpoint = adapter(Checkpoint).validate_python(contents["training"])
    return checkpoint


def write_chunk(chunk: Chunk, path: Path) -> None:
    _write(path, {"chunk": as_table(chunk)})


def read_chunk(path: Path) -> Chunk:
    with _reading(path) as contents:
        return Chunk(**contents["chunk"])


def stated_checksum(path: Path) -> str:
    """What a file says of itself. Reading the file shows whether that is true."""
    with safe_open(path, "numpy") as file:
        return str(file.metadata()["sha256"])


def _write(path: Path, contents: dict[str, Any]) -> None:
    arrays: dict[str, Array] = {}

    def without_arrays(value: Any, path: str) -> Any:
        """An array leaves a null in its place."""
        if isinstance(value, np.ndarray):
            arrays[path.removeprefix(".")] = np.asarray(value, order="C")
            return None
        if isinstance(value, dict):
            return {name: without_arrays(part, f"{path}.{name}") for name, part in value.items()}
        if isinstance(value, list):
            return [without_arrays(part, f"{path}.{index}") for index, part in enumerate(value)]
        return value

    text = json.dumps(without_arrays(contents, ""))
    metadata = {"format": "purerl", "format_version": str(FORMAT_VERSION), "contents": text}
    files.write(path, safetensors.numpy.save(arrays, metadata | {"sha256": _checksum(text, arrays)}))


@contextmanager
def _reading(path: Path) -> Iterator[dict[str, Any]]:
    """A file's contents as nested tables. Whatever is wrong with them becomes one clear error."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["sha256"] != _checksum(metadata["contents"], arrays):
            raise InputError(f"The checkpoint {path} is damaged or was altered: its checksum does not match.")
        contents = json.loads(metadata["contents"])
        for name, array in arrays.items():
            _put(contents, name.split("."), array)
        for version in range(int(metadata["format_version"]), FORMAT_VERSION):
            MIGRATIONS[version](contents)
        yield contents
    except InputError:
        raise
    except NotLoaded as error:
        name = error.name if ":" in error.name else "MODULE:CLASS"
        raise InputError(
            f"The policy in {path} needs {error.name}, which is not purerl's. Only if you trust that code, "
            f"add {quoted('--allow', name)} (in Python, allow=[{name!r}]), or import it first."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error}.") from None
    except (SafetensorError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"The checkpoint {path} is damaged or cut short: {error}.") from None


def _put(table: Any, path: list[str], array: Array) -> None:
    key = int(path[0]) if isinstance(table, list) else path[0]
    if path[1:]:
        _put(table[key], path[1:], array)
    else:
        table[key] = array


def _check_version(path: Path, metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != "purerl":
        raise InputError(f"{path} is not a purerl checkpoint, or was altered.")
    if (version := int(metadata["format_version"])) > FORMAT_VERSION:
        raise InputError(
            f"The checkpoint {path} has format version {version}, but this purerl reads up to version "
            f"{FORMAT_VERSION}. Upgrade purerl to open it."
        )


def _checksum(text: str, arrays: Mapping[str, Array]) -> str:
    hashed = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        hashed.update(f"{name} {array.dtype} {list(array.shape)}".encode())
        hashed.update(array.tobytes())
    return hashed.hexdigest()
