"""Bringing the contents of an older checkpoint to today's format. Its policy acts exactly as it did."""

from typing import Any

import numpy as np

from purerl.nn.modules import as_module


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
    if chunk := contents.get("chunk"):
        if chunk["action"].dtype.kind == "f":  # these steps were learned from without their entropy
            chunk["extras"] = {"entropy": np.zeros(len(chunk["reward"]), np.float32)}
        return
    policy, state = contents["policy"], contents.get("training", {}).get("state", {})
    if state:
        state["position"].setdefault("memory", np.zeros((len(state["position"]["age"]), 0), np.float32))
        if state.pop("new_critic", False):
            state["fine_tuning"] = {"new_critic": True, "errors": np.zeros(4), "largest_reward": 0.0}
    if "model" not in policy:
        return
    if "observations" in policy:
        policy["observations"]["constant_std"] = 0
    layout, parameters = policy["model"]["layout"], policy["model"]["parameters"]
    agent = state.get("agent", {})
    count = as_module(layout["actor"]).count
    shares = {"actor": slice(count)} | ({"critic": slice(count, None)} if "critic" in layout else {})
    networks = {
        name: {"layers": layout[name], "parameters": parameters[..., own]} for name, own in shares.items()
    }
    if policy["kind"] == "q-network":
        networks = {"q": networks["actor"]}
    else:
        networks["actor"]["head"] = layout["head"]
    if "critics" in policy:
        networks["critics"] = policy.pop("critics")
        _as_ensemble(networks["critics"], agent)
    policy["model"] = {"networks": networks}
    if policy["kind"] == "recurrent":
        _describe_memory(policy, layout)
    if log_alpha := agent.get("log_temperature"):  # it was the actor's weight, which is now three times α
        log_alpha["parameters"] = log_alpha["parameters"] - float(np.log(3))
    if "running_return" in agent:
        both = agent.pop("optimizer")
        agent["optimizer"] = {
            name: both | {"m": both["m"][..., own], "v": both["v"][..., own]} for name, own in shares.items()
        }


def _as_ensemble(critics: dict[str, Any], agent: dict[str, Any]) -> None:
    """The twins were an axis of the stack."""
    for twins in filter(None, (critics, agent.get("target_critics"))):
        twins.update(
            layers={"kind": "ensemble", "module": twins["layers"]}, parameters=twins["parameters"].ravel()
        )
    if moments := agent.get("critic_moments"):
        moments.update(count=moments["count"][0], m=moments["m"].ravel(), v=moments["v"].ravel())


def _describe_memory(policy: dict[str, Any], layout: dict[str, Any]) -> None:
    cell, head, sees_action = layout["actor"]["modules"][1], layout["head"], policy.pop("sees_action")
    policy["kind"] = "network"
    policy["memory"] = {
        "size": cell["size"],
        "cells": 2,
        "steps": cell["steps"],
        "sees_reward": policy.pop("sees_reward"),
        "counts": head.get("choices", head).get("counts", []) if sees_action else [],
        "numbers": head.get("numbers", head).get("parts", 0) if sees_action else 0,
    }


MIGRATIONS = {1: from_format_1, 2: from_format_2}
"""For each older version, what changes its contents, in place, into the next version's."""
