"""Changing an experiment through dotted paths, with errors that name the setting and the fix."""

import dataclasses
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from purerl.agents import agent_named
from purerl.core.agent import Agent, AnyAgent
from purerl.core.errors import InputError, suggestion
from purerl.core.numbers import named
from purerl.core.records import field_names
from purerl.experiments.as_text import as_settings
from purerl.experiments.experiment import Experiment, RaceConfig, adapter, name_of
from purerl.experiments.provenance import Provenance
from purerl.experiments.sections import EnvConfig

_OTHER_BUDGET = {"steps": "episodes", "episodes": "steps"}
SB3_NAMES = {
    "total_timesteps": "steps",
    "n_timesteps": "steps",
    "n_envs": "agent.envs",
    "n_steps": "agent.rollout_steps",
    "n_epochs": "agent.epochs",
    "clip_range": "agent.clip",
    "ent_coef": "agent.entropy_bonus agent.temperature",
    "vf_coef": "agent.value_weight",
    "normalize_advantage": "agent.normalize_advantages",
    "net_arch": "agent.hidden",
    "policy_kwargs": "agent.hidden",
    "activation_fn": "agent.activation",
    "ortho_init": "agent.init",
    "log_std_init": "agent.initial_log_std",
    "optimizer_class": "agent.optimizer",
    "use_sde": "agent.noise_correlation agent.noise_correlations",
    "lstm_hidden_size": "agent.memory",
    "norm_obs": "agent.normalize_observations",
    "norm_reward": "agent.normalize_rewards",
    "cg_max_steps": "agent.cg_iterations",
    "cg_damping": "agent.damping",
    "n_critic_updates": "agent.critic_epochs",
    "target_kl": "agent.max_kl",
    "learning_starts": "agent.random_steps",
    "train_freq": "agent.updates_per_step",
    "gradient_steps": "agent.updates_per_step",
    "target_update_interval": "agent.target_every agent.tau",
    "n_critics": "agent.critics",
    "policy_delay": "agent.actor_every",
    "target_policy_noise": "agent.smoothing_std",
    "target_noise_clip": "agent.smoothing_clip",
    "action_noise": "agent.exploration_std",
    "n_quantiles": "agent.quantiles",
    "top_quantiles_to_drop_per_net": "agent.dropped",
    "exploration_initial_eps": "agent.epsilon",
    "exploration_final_eps": "agent.epsilon_schedule.floor",
    "exploration_fraction": "agent.epsilon_schedule.until",
    "n_sampled_goal": "agent.relabel",
    "eval_freq": "eval.every",
    "n_eval_episodes": "eval.episodes",
    "reward_threshold": "stop_at",
    "save_freq": "log.keep_every",
    "tensorboard_log": "log.tensorboard",
    "env_kwargs": "env.kwargs",
    "env_wrapper": "env.wrappers",
}
"""Our setting for each of Stable-Baselines3's, for an error to offer. Two belong to different agents."""


def given(**options: Any) -> dict[str, Any]:
    """The options that are not None, as changes for `configure`."""
    return {path: value for path, value in options.items() if value is not None}


def configure(experiment: Experiment, changes: Mapping[str, Any]) -> Experiment:
    """A copy with the settings at these dotted paths replaced.

    Setting `steps` drops `episodes`, and the reverse. So it is with `env.kwargs.NAME` and `env.vary.NAME`.
    A new `name`, as in `agent.optimizer.name`, starts its table from the defaults.
    """
    if not isinstance(experiment, Experiment):
        raise InputError(
            f"configure takes an Experiment, such as purerl.preset('ppo'), not {experiment!r:.60}."
        )
    if "steps" in changes and "episodes" in changes:
        raise InputError("Give one budget: either steps or episodes.")
    table, algorithm = as_settings(experiment), experiment.algorithm
    before = dict(table["agent"])
    records = {path: value for path, value in changes.items() if isinstance(value, Agent)}
    changes = {**changes, **{path: name_of(agent) for path, agent in records.items()}}
    # A table is replaced before the settings inside it, in whatever order they were given.
    for path in sorted(changes, key=lambda path: path.removesuffix(".name").count(".")):
        *parents, last = path.split(".")
        inner, value = table, changes[path]
        if path == "data.file" and "data.sha256" not in changes:  # the hash was that of the file before
            table.get("data", {}).pop("sha256", None)
        for depth, name in enumerate(parents, start=1):
            has_a_name = name.endswith(("optimizer", "schedule", "agent"))
            if isinstance(inner.setdefault(name, {}), str) and has_a_name:
                inner[name] = {"name": inner[name]}
            if not isinstance(inner := inner[name], dict):
                raise InputError(f"{path}: {'.'.join(parents[:depth])} is a single setting, with no parts.")
        if last == "name" and path.startswith("agent.") and inner.get(last) not in (value, None):
            inner.clear()
        table.pop(_OTHER_BUDGET.get(path), None)
        if parents in (["env", "kwargs"], ["env", "vary"]):  # an argument is either fixed or varies
            other = "vary" if parents[1] == "kwargs" else "kwargs"
            if f"env.{other}.{last}" not in changes:
                table["env"].get(other, {}).pop(last, None)
        inner[last] = as_settings(value, path)
    same = isinstance(agent := named(table["agent"]), dict) and agent.get("name") == before["name"]
    new = from_table(table, next(iter(records.values()), algorithm if same else None))
    after = as_settings(new)["agent"]
    touched = {path.split(".")[1] for path in changes if path.startswith("agent.")} - {"name"}
    changed = {each for each in touched if not same or after.get(each) != before.get(each)}
    if "envs" in touched and new.env.copies == 1 and changes["agent.envs"] != 1:
        raise InputError("agent.envs would have no effect, since env.copies=1 allows only one environment.")
    new = dataclasses.replace(new, changed=tuple(sorted({*changed, *experiment.changed * same})))
    # What a file gave stays the file's, unless it is the very setting that was replaced.
    origins = {name: each and each.without(changes) for name, each in provenance_of(experiment).items()}
    if isinstance(changes.get("env"), EnvConfig):
        origins["env"] = changes["env"].provenance or origins["env"]
    for name in ("agent", "teacher"):
        if hasattr(changes.get(name), "provenance"):
            origins[name] = changes[name].provenance
    return with_provenance(new, origins.get)


def provenance_of(experiment: Experiment) -> dict[str, Provenance | None]:
    """That of each part which names code. An agent that is loaded needs none."""
    parts = {name: getattr(experiment, name) for name in ("env", "agent", "teacher")}
    return {name: part.provenance for name, part in parts.items() if hasattr(part, "provenance")}


def with_provenance(experiment: Experiment, of_part: Callable[[str], Provenance | None]) -> Experiment:
    parts = {
        name: dataclasses.replace(getattr(experiment, name), provenance=of_part(name))
        for name in provenance_of(experiment)
    }
    return dataclasses.replace(experiment, **parts)


def allowing(experiment: Experiment, names: Collection[str]) -> Experiment:
    """A copy whose settings file may call these names, with any arguments."""
    allowed = {names} if isinstance(names, str) else set(names)
    origins = provenance_of(experiment).items()
    lifted = {name: each and each._replace(allowed=each.allowed | allowed) for name, each in origins}
    return with_provenance(experiment, lifted.get)


def from_table(table: Mapping[str, Any], algorithm: AnyAgent | None = None) -> Experiment:
    """Validate nested settings, as a TOML file holds them. `algorithm` is the agent that they name."""
    if extra := {"algorithm", "changed"} & table.keys():
        raise InputError(f"There is no setting {min(extra)}. {_nearest(min(extra), table, None)}")
    try:
        experiment: Experiment = adapter(Experiment).validate_python(
            {"agent": {}, **table, "algorithm": algorithm}, context={"algorithm": algorithm}
        )
    except ValidationError as error:
        raise InputError(
            "\n".join(_explain(problem, table, algorithm) for problem in error.errors())
        ) from None
    return experiment


def setting_paths(kind: type, prefix: str = "") -> Iterator[str]:
    """The dotted path of every setting that a record of this type can hold."""
    hints = typing.get_type_hints(kind)
    for name in field_names(kind):
        yield prefix + name
        for inner in _records_in(hints[name]):
            yield from setting_paths(inner, f"{prefix}{name}.")


def _records_in(hint: Any) -> Iterator[type]:
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        yield hint
    for argument in typing.get_args(hint):
        yield from _records_in(argument)


def _explain(problem: ErrorDetails, table: Mapping[str, Any], algorithm: AnyAgent | None) -> str:
    place = [str(part) for part in problem["loc"]]
    if len(place) > 3 and place[1].endswith(("optimizer", "schedule")):
        kind = place.pop(2)  # pydantic adds the union's tag
        if problem["type"] == "unexpected_keyword_argument":
            return (
                f"There is no setting {'.'.join(place)} for {kind}. `purerl presets NAME` shows the settings."
            )
    path, typed = ".".join(place), problem["input"]
    if problem["type"] == "unexpected_keyword_argument":
        while isinstance(typed, dict) and typed:  # name the whole of what was typed
            name, typed = next(iter(typed.items()))
            path += f".{name}"
        return f"There is no setting {path}. {_nearest(path, table, algorithm)}"
    if problem["type"] == "union_tag_invalid":
        tags = [tag.strip(" '") for tag in problem["ctx"]["expected_tags"].split(",")]
        return f"{path}: there is no {problem['ctx']['tag']!r}. {suggestion(problem['ctx']['tag'], tags)}"
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    if problem["type"] == "tuple_type":
        message = "should be a list in brackets, such as [64,64]"
    subject = (path or "The settings") if isinstance(typed, Mapping) else f"{path} = {typed!r}"
    return f"{subject}: {message}" + "." * (not message.endswith("?"))


def _nearest(path: str, table: Mapping[str, Any], algorithm: AnyAgent | None) -> str:
    agent = table.get("agent", {})
    name = agent.get("name", "ppo") if isinstance(agent, Mapping) else agent
    try:
        config = RaceConfig if name == RaceConfig.name else (algorithm or agent_named(name)).config
    except InputError:
        config = agent_named("ppo").config
    known = sorted({*setting_paths(Experiment), *setting_paths(config, "agent.")})
    if moved := [each for each in known if each.rpartition(".")[2] == path.rpartition(".")[2]]:
        return f"Did you mean {min(moved, key=len)!r}?"
    if ours := _our_name(path, known):
        return f"That is a name of Stable-Baselines3's. Did you mean {ours!r}?"
    parent, _, last = path.rpartition(".")
    siblings = [each.rpartition(".")[2] for each in known if each.rpartition(".")[0] == parent]
    return suggestion(last, siblings) if siblings else suggestion(path, known)


def _our_name(path: str, known: Collection[str]) -> str | None:
    """The `known` setting that does the job of the innermost such name in a dotted path."""
    for name in reversed(path.split(".")):
        for ours in SB3_NAMES.get(name, "").split():
            if ours in known:
                return ours
    return None
