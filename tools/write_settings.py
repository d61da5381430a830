"""Write docs/settings.md from the source. Usage: python tools/write_settings.py"""

import ast
import dataclasses
import inspect
import json
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import purerl
from purerl.agents import NAMES, agent_named
from purerl.agents.q_learning import Grid
from purerl.core.records import as_table
from purerl.experiments.experiment import Experiment, RaceConfig
from purerl.experiments.sections import EnvConfig, EvalConfig, FinalTestConfig, LogConfig

DOCS = Path(__file__).parent.parent / "docs"
CONFIGS = [agent_named(name).config for name in sorted(NAMES)]
KINDS = {
    kind: [each.name for each in CONFIGS if issubclass(each, base)]
    for kind, base in {"on-policy": purerl.NetworkConfig, "replay": purerl.OffPolicyConfig}.items()
}


def field_docs(kind: type) -> dict[str, str]:
    """The string under each field, from the class and its bases."""
    docs = {}
    for base in reversed(kind.__mro__[:-1]):
        for field, text in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                docs[field.target.id] = " ".join(text.value.value.split())
    return docs


def default(field: dataclasses.Field) -> str:
    if field.default in (None, dataclasses.MISSING):
        return ""
    if not dataclasses.is_dataclass(value := field.default):
        return f"`{json.dumps(as_table(value))}`"
    parts = [
        f"{name} = {part}" for name, part in as_table(value).items() if part != getattr(type(value), name)
    ]
    return ", ".join(f"`{each}`" for each in (json.dumps(value.name), *parts))


def limits(kind: type, name: str) -> str:
    """The bounds that a number, or each number of a list, must keep."""
    signs, found = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}, {}
    waiting = [get_type_hints(kind, include_extras=True)[name]]
    while waiting:
        hint = waiting.pop(0)
        for rule in getattr(hint, "metadata", ()):
            found |= {sign: getattr(rule, word) for word, sign in signs.items() if hasattr(rule, word)}
        if get_origin(hint) is Literal and len(get_args(hint)) > 1:
            return ", ".join(f"`{choice}`" for choice in get_args(hint))
        waiting += get_args(hint)
    found = {sign: bound for sign, bound in found.items() if bound != 10**12}
    if ">" in found:
        found = {">": found[">"]} | {sign: bound for sign, bound in found.items() if sign != "≥"}
    if found.keys() == {"≥", "≤"} and found["≥"] >= 0:  # a dash beside a minus would be hard to read
        return f"{found['≥']:,}–{found['≤']:,}"
    return ", ".join(f"{sign} {bound:,}" for sign, bound in found.items())


def rows(kind: type, prefix: str = "") -> list[str]:
    docs = field_docs(kind)
    return [
        f"| `{prefix}{f.name}` | {default(f)} | {limits(kind, f.name)} | {docs[f.name]} |"
        for f in dataclasses.fields(kind)
        if f.name in docs
    ]


def listed(names: list[str]) -> str:
    if len(names) == len(CONFIGS):
        return "all"
    for kind, members in KINDS.items():
        if set(members) <= set(names):
            names = [f"*{kind}*", *(name for name in names if name not in members)]
    return ", ".join(names)


def agent_rows() -> list[str]:
    """One for each meaning of a setting. Its commonest default comes first, and then the exceptions."""
    users: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for config in CONFIGS:
        for row in rows(config, "agent.")[1:]:  # the first is its name
            name, value, *rest = row[2:-2].split(" | ", 3)
            users.setdefault((name, *rest), {}).setdefault(value, []).append(config.name)
    found = []
    for (name, *rest), defaults in sorted(users.items()):
        usual, *others = sorted(defaults, key=lambda value: -len(defaults[value]))
        values = "; ".join([usual, *(f"{listed(defaults[each])}: {each}" for each in others)])
        agents = listed(sorted(each for names in defaults.values() for each in names))
        found.append(f"| {' | '.join([name, values, *rest, agents])} |")
    return found


def settings_page() -> str:
    header = ["| Setting | Default | Range | Meaning |", "| --- | --- | --- | --- |"]
    lines = [
        "# Settings",
        "",
        "A setting is a dotted path, for `--set`, `--grid`, `configure` or a TOML file.",
    ]
    lines += [
        "The defaults apply when a file omits a setting.",
        "`purerl presets` lists the presets, whose own values `purerl presets NAME` prints.",
        "",
    ]
    lines += ["## The experiment", "", *header, *rows(Experiment), *rows(EnvConfig, "env.")]
    lines += [
        *rows(purerl.GameConfig, "game."),
        *rows(EvalConfig, "eval."),
        *rows(FinalTestConfig, "test."),
        *rows(LogConfig, "log."),
    ]
    lines += [*rows(purerl.DataConfig, "data."), *rows(purerl.TeacherConfig, "teacher."), "", "## `auto`", ""]
    own = [row for row in rows(RaceConfig, "agent.") if row not in rows(purerl.AgentConfig, "agent.")]
    lines += [*header, *own, "", "## Agents", ""]
    lines += [f"`agent.name` is one of {', '.join(f'`{name}`' for name in sorted(NAMES))}."]
    lines += [" ".join(f"*{kind}* stands for {', '.join(names)}." for kind, names in KINDS.items()), ""]
    lines += [
        "| Setting | Default | Range | Meaning | Agents |",
        "| --- | --- | --- | --- | --- |",
        *agent_rows(),
    ]
    lines += [
        "",
        "## Parts of a setting",
        "",
        "`agent.optimizer=momentum` picks a kind with its defaults, and",
    ]
    lines += ["`agent.optimizer.beta=0.7` changes a part. Schedules work the same way.", "", *header]
    for kind in (purerl.Adam, purerl.RmsProp, purerl.Momentum, purerl.Linear, purerl.Logarithmic):
        lines += rows(kind, f"{kind.name}: ")
    return "\n".join([*lines, *rows(Grid, "a grid entry: "), ""])


if __name__ == "__main__":
    (DOCS / "settings.md").write_text(settings_page(), "utf-8")
