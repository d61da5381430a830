"""Write docs/settings.md and docs/api.md from the source. Usage: python tools/write_reference.py"""

import ast
import dataclasses
import inspect
import json
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import purerl
from purerl.agents import NAMES, agent_named
from purerl.agents.q_learning import Grid
from purerl.core.records import as_table
from purerl.experiments.experiment import EnvConfig, EvalConfig, Experiment, LogConfig, RaceConfig

DOCS = Path(__file__).parent.parent / "docs"
CONFIGS = [agent_named(name).config for name in sorted(NAMES)]
IMPORTS = ast.parse((DOCS.parent / "purerl" / "__init__.pyi").read_text("utf-8")).body
HOMES = {
    name.name: f"purerl.{each.module}"
    for each in IMPORTS
    if isinstance(each, ast.ImportFrom)
    for name in each.names
}
SECTIONS = {
    "Training and using a policy": ("runs.train", "runs.scores", "deploy", "experiments", "training"),
    "Run folders and studies": ("runs", "analysis", "classic", "workers"),
    "Environments": ("envs",),
    "Games": ("policies.lineup", "learning.per_player"),
    "Logs and estimates": ("data", "estimating"),
    "Agents": ("agents", "policies", "laws", "core.agent", "core.replay"),
    "What agents share": ("learning",),
    "Networks, distributions and optimizers": ("nn",),
    "Records, keys and errors": ("core",),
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
    if ">" in found:
        found = {">": found[">"]} | {sign: bound for sign, bound in found.items() if sign != "≥"}
    return ", ".join(f"{sign} {bound:,}" for sign, bound in found.items() if bound != 10**12)


def rows(kind: type, prefix: str = "") -> list[str]:
    docs = field_docs(kind)
    return [
        f"| `{prefix}{f.name}` | {default(f)} | {limits(kind, f.name)} | {docs[f.name]} |"
        for f in dataclasses.fields(kind)
        if f.name in docs
    ]


def settings_page() -> str:
    header = ["| Setting | Default | Range | Meaning |", "| --- | --- | --- | --- |"]
    lines = [
        "# Settings",
        "",
        "A setting is a dotted path, for `--set`, `--grid`, `configure` or a TOML file.",
    ]
    lines += [
        "The defaults apply when a file omits a setting. A preset's differ: see `purerl presets NAME`.",
        "",
    ]
    lines += [
        "## Presets",
        "",
        "[Results](results.md) introduces the student report.",
        "",
        "| Name | What |",
        "| --- | --- |",
    ]
    lines += [f"| `{name}` | {text} |" for name, text in purerl.presets().items()]
    lines += ["", "## The experiment", "", *header, *rows(Experiment), *rows(EnvConfig, "env.")]
    lines += [*rows(purerl.GameConfig, "game."), *rows(EvalConfig, "eval."), *rows(LogConfig, "log.")]
    lines += [*rows(purerl.DataConfig, "data."), *rows(purerl.TeacherConfig, "teacher."), "", "## `auto`", ""]
    own = [row for row in rows(RaceConfig, "agent.") if row not in rows(purerl.AgentConfig, "agent.")]
    lines += [*header, *own, "", "## Agents", ""]
    lines += ["| Setting | Default | Range | Meaning | Agents |", "| --- | --- | --- | --- | --- |"]
    users: dict[str, list[str]] = {}
    for config in CONFIGS:
        for row in rows(config, "agent."):
            users.setdefault(row, []).append(config.name)
    for row in sorted(users, key=lambda row: row.split("|")[1]):
        lines.append(f"{row} {'all' if len(users[row]) == len(CONFIGS) else ', '.join(users[row])} |")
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


def alias_entry(name: str) -> list[str]:
    """A type's other name, or a constant, with the string under it."""
    file = Path(inspect.getsourcefile(import_module(HOMES[name])))
    for line, text in pairwise(ast.parse(file.read_text("utf-8")).body):
        if ast.unparse(line).split()[0].rstrip(":") == name:
            link, words = file.relative_to(DOCS.parent).as_posix(), text.value.value.split()
            return [f"- [`{name}`](../{link})  \n  {' '.join(words)}"]
    raise LookupError(name)


def entry(name: str) -> list[str]:
    thing = inspect.unwrap(getattr(purerl, name))
    if not (inspect.isfunction(thing) or (inspect.isclass(thing) and thing.__name__ == name)):
        return alias_entry(name)
    source = ast.parse(inspect.getsource(thing)).body[0]
    link = Path(inspect.getsourcefile(thing)).as_posix().rpartition("/purerl/")[2]
    if isinstance(source, ast.FunctionDef):
        for argument in ast.walk(source.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        call = f"{name}({ast.unparse(source.args)})"
        if (result := ast.unparse(source.returns)).startswith("tuple["):  # what must be unpacked
            call += f" -> {result}"
    elif hasattr(thing, "_fields"):
        call = f"{name}({', '.join(thing._fields)})"
    elif dataclasses.is_dataclass(thing) and not name.endswith("Config"):
        call = (
            f"{name}({', '.join(field.name for field in dataclasses.fields(thing) if field.name != 'kind')})"
        )
    else:
        call = name
    lines = (ast.get_docstring(source) or "").splitlines()
    text = " ".join(f"`{line.strip()}`<br>" if line.startswith("    ") else line for line in lines if line)
    return [f"- [`{call}`](../purerl/{link})" + f"  \n  {text}" * bool(text)]


def api_page() -> str:
    lines = [
        "# The public API",
        "",
        "All of this is importable from `purerl`, and typed. Records take keywords only.",
    ]
    lines += ["[The tutorial](tutorial.md) and [your own agent](your-own-agent.md) have examples, and"]
    lines += ["[settings](settings.md) the fields of the configs."]
    left = sorted(purerl.__all__, key=str.lower)
    for title, prefixes in SECTIONS.items():
        names = [name for name in left if HOMES[name].removeprefix("purerl.").startswith(prefixes)]
        left = [name for name in left if name not in names]
        lines += ["", f"## {title}", "", *(line for name in names for line in entry(name))]
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    (DOCS / "settings.md").write_text(settings_page(), "utf-8")
    (DOCS / "api.md").write_text(api_page(), "utf-8")
