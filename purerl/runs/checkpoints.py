"""The stored format: safetensors, with JSON for all that is not an array. Loading runs no code."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from purerl.agents import agent_named
from purerl.core.errors import InputError
from purerl.core.records import Array, as_table
from purerl.experiments.experiment import adapter
from purerl.policies import NetworkPolicy, Policy, TablePolicy
from purerl.system import files
from purerl.workers.job import Checkpoint

FORMAT_VERSION = 1
_POLICIES = {"network": NetworkPolicy, "table": TablePolicy}


class Notes(NamedTuple):
    """What a checkpoint says of its folder, so that an edit or a loss shows. Older ones say less."""

    settings: str | None
    """The TOML that it was trained under."""
    columns: dict[str, list[str]]
    """Of each log, by its file's name."""
    rows: dict[str, int]
    """How many rows its seed has in each log."""


def save_policy(policy: Policy, path: str | Path) -> None:
    """Write one policy, with its normaliser and spaces, to a file that `load_policy` opens."""
    write_policy(policy, files.output_file(path, kind=".safetensors"))


def write_policy(policy: Policy, path: Path) -> None:
    _write(path, {"policy": as_table(policy)})


def save_checkpoint(checkpoint: Checkpoint, agent: str, notes: Notes, path: Path) -> None:
    training = as_table(checkpoint)
    policy = training["state"]["agent"].pop("policy")
    _write(path, {"policy": policy, "agent": agent, "training": training, "notes": notes._asdict()})


def read_notes(path: Path) -> Notes:
    with _reading(path) as contents:
        if "notes" in contents:
            return Notes(**contents["notes"])
        episodes = contents["training"]["state"]["episodes"] if "training" in contents else 0
        return Notes(None, {}, {"episodes.csv": int(episodes)})


def read_policy(path: Path) -> Policy:
    with _reading(path) as contents:
        policy: Policy = adapter(_POLICIES[contents["policy"]["kind"]]).validate_python(contents["policy"])
    return policy


def read_checkpoint(path: Path) -> Checkpoint:
    with _reading(path) as contents:
        if "training" not in contents:
            raise InputError(f"{path} holds a policy alone, without the state of its training.")
        state = contents["training"]["state"]
        kind = agent_named(contents["agent"]).state
        state["agent"] = adapter(kind).validate_python({**state["agent"], "policy": contents["policy"]})
        checkpoint: Checkpoint = adapter(Checkpoint).validate_python(contents["training"])
    return checkpoint


def _write(path: Path, contents: dict[str, Any]) -> None:
    arrays: dict[str, Array] = {}

    def without_arrays(table: dict[str, Any], prefix: str) -> dict[str, Any]:
        rest = {}
        for name, value in table.items():
            if isinstance(value, np.ndarray):
                arrays[prefix + name] = np.asarray(value, order="C")
            else:
                rest[name] = without_arrays(value, f"{prefix}{name}.") if isinstance(value, dict) else value
        return rest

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
            *parents, last = name.split(".")
            reduce(getitem, parents, contents)[last] = array
        yield contents
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error}.") from None
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The checkpoint {path} is damaged or cut short: {error}.") from None


def _check_version(path: Path, metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != "purerl":
        raise InputError(f"{path} is not a purerl checkpoint, or was altered.")
    if (version := int(metadata["format_version"])) != FORMAT_VERSION:
        raise InputError(
            f"The checkpoint {path} has format version {version}, but this purerl reads version "
            f"{FORMAT_VERSION}. Upgrade purerl to open it."
        )


def _checksum(text: str, arrays: Mapping[str, Array]) -> str:
    hashed = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        hashed.update(f"{name} {array.dtype} {list(array.shape)}".encode())
        hashed.update(array.tobytes())
    return hashed.hexdigest()
