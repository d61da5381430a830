"""Bringing the contents of an older checkpoint to today's format. Its policy acts exactly as it did."""

from typing import Any

import numpy as np


def from_format_1(contents: dict[str, Any]) -> None:
    policy = contents["policy"]
    policy["spaces"]["widest_action"] = 1e6
    if policy["kind"] == "table":
        return
    for moments in filter(None, (policy.get("observations"), policy.get("returns"))):
        moments["epsilon"] = 1e-8
    _name_modules_and_head(policy["model"]["layout"], policy.pop("noise_correlation"))
    if heads := policy.pop("heads"):
        policy["kind"] = "separate-heads"
        state = contents.get("training", {}).get("state", {}).get("agent", {})
        for shared in state.keys() & {"running_return", "penalty"}:
            state[shared] = np.stack([state[shared]] * heads)


def _name_modules_and_head(layout: dict[str, Any], correlation: float) -> None:
    for network in filter(None, (layout["actor"], layout.get("critic"))):
        network["kind"] = "layers"
    if counts := layout.pop("counts"):
        layout["head"] = {"kind": "categorical", "counts": counts}
        return
    parts = layout["actor"]["sizes"][-1]
    layout["head"] = {"kind": "gaussian", "parts": parts, "correlation": correlation}
    layout["actor"] = {"kind": "chain", "modules": [layout["actor"], {"kind": "constants", "size": parts}]}


def from_format_2(contents: dict[str, Any]) -> None:
    if "training" in contents:
        position = contents["training"]["state"]["position"]
        position.setdefault("memory", np.zeros((len(position["age"]), 0), np.float32))


MIGRATIONS = {1: from_format_1, 2: from_format_2}
"""For each older version, what changes its contents, in place, into the next version's."""
