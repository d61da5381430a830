"""Which of a table's columns play which role."""

import re
from collections.abc import Collection, Sequence

from purerl.core.errors import InputError, suggestion
from purerl.core.spaces import plain
from purerl.experiments.data_config import DataConfig

COUNTERS = ("step", "timestep", "time_step")
ANY_ENDING = ("terminal", "terminals", "done", "dones")
"""Tables use these names for real endings, and often for time limits too."""
USUAL = {
    "episode": ("episode", "episode_id", "episodes", "trajectory", "trajectory_id"),
    "order": (*COUNTERS, "t", "timestamp", "datetime", "time", "date"),
    "reward": ("reward", "rewards"),
    "terminated": ("terminated", "terminations", *ANY_ENDING),
    "truncated": ("truncated", "truncations", "timeouts", "timeout", "episode_terminals"),
    "probability": ("probability", "action_probability", "action_prob", "propensity"),
    "mask": ("mask", "action_mask", "action_masks"),
    "next_observation": ("next_observation", "next_observations", "next_obs", "next_state", "next_states"),
    "observation": ("observation", "observations", "obs", "state", "states"),
    "action": ("action", "actions"),
}
_SEVERAL = ("mask", "next_observation", "observation", "action")


def _matching(header: Collection[str], name: str, ending: str) -> list[str]:
    """The column of this name, or else those that add an `ending` to it. Numbered ones are put in order."""
    if exact := [each for each in header if plain(each) == plain(name)]:
        return [name] if name in exact else exact
    pattern = re.compile(re.escape(plain(name)) + ending)
    found = [each for each in header if pattern.fullmatch(plain(each))]
    numbers = {each: re.search(r"\d+$", each) for each in found}
    if len({plain(each).rstrip("0123456789") for each in found}) > 1:
        return found
    return sorted(found, key=lambda each: int(number[0]) if (number := numbers[each]) else -1)


def has_actions(header: Collection[str], config: DataConfig, stored: Sequence[str]) -> bool:
    """Whether these cells can be a table's header."""
    return any(_matching(header, name, r"_?\d+") for name in (*config.action, *stored, *USUAL["action"]))


def roles(
    header: Collection[str], config: DataConfig, stored: dict[str, tuple[str, ...]]
) -> dict[str, list[str]]:
    """The columns of each role: those that the settings name, a policy's `stored` ones, or the usual ones."""
    found: dict[str, list[str]] = {}
    for role in USUAL:
        asked = getattr(config, role)
        if asked == "":
            found[role] = []
        elif asked:
            names = [asked] if isinstance(asked, str) else asked
            found[role] = [each for name in names for each in _named(header, name, role)]
    by_plain = {plain(each): each for each in header}
    for role, names in stored.items():
        if role not in found and all(plain(name) in by_plain for name in names):
            found[role] = [by_plain[plain(name)] for name in names]
    for role, usual in USUAL.items():
        if role not in found:
            # A column that the policy sees may also count the steps, or name the episode.
            shared = "observation" if role in ("order", "episode") else None
            taken = {each for other, own in found.items() if other != shared for each in own}
            free = [each for each in header if each not in taken]
            endings = (r"_?\d+", r"[_./].+") if role in _SEVERAL else ("",)
            matches = (_matching(free, name, ending) for ending in endings for name in usual)
            found[role] = next(filter(None, matches), [])
            if role == "observation" and found[role]:  # observation_sky belongs with observation_0
                stem = plain(found[role][0]).rstrip("0123456789").removesuffix("_")
                found[role] += [each for each in _matching(free, f"{stem}_", ".+") if each not in found[role]]
        if len(found[role]) > 1 and role not in _SEVERAL:
            raise InputError(f"The columns {', '.join(found[role])} could each be data.{role}. Name one.")
    for role in ("observation", "action"):
        if not found[role]:
            raise InputError(
                f"The table has no column called {role} or {role}_0. Name the {role}'s columns with "
                f"--set data.{role}=A,B. The table has: {listed(list(header), 30)}."
            )
    if both := set(found["observation"]) & set(found["action"]):
        raise InputError(f"The column {min(both)!r} cannot be both an observation and an action.")
    following = [by_plain.get(f"next_{plain(name)}") for name in found["observation"]]
    if not config.next_observation and all(following):
        found["next_observation"] = [name for name in following if name]
    if (count := len(found["next_observation"])) not in (0, len(found["observation"])):
        raise InputError(
            f"The table has {len(found['observation'])} columns of observations, but {count} of next "
            "observations. Name them with data.observation and data.next_observation."
        )
    return found


def _named(header: Collection[str], name: str, role: str) -> list[str]:
    if found := _matching(header, name, r"_\d+"):
        return found
    raise InputError(f"data.{role}: the table has no column {name!r}. {suggestion(name, header)}")


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
