"""Measure the specification: cosmic-ray mutates the maths, the agents and the loop.

Usage: python tools/mutate.py [--mutants 200] [--seed 0] [--only 3,17] [--share 1]

It works in a copy. Each mutant meets the tests of spec/, kinds/ and runs/ that reach its line, the quickest
first. Survivors are printed as diffs, for a reader to judge whether they change behaviour.
`--only` tries some of the sample again.
`--share` gives each mutant only that share of all the laws' time, which can only lower the count of kills.
"""

import argparse
import compileall
import json
import os
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from py_compile import PycInvalidationMode
from tempfile import TemporaryDirectory

from cosmic_ray.commands import init
from cosmic_ray.mutating import mutate_and_test
from cosmic_ray.work_db import use_db
from coverage import CoverageData

ROOT = Path(__file__).parent.parent
PACKAGES = ("nn", "policies", "learning", "agents", "training")
TESTS = "tests/spec tests/kinds tests/runs"
PYTEST = f"{sys.executable} -m pytest -m '' -q -n0 -x --tb=no -p no:cacheprovider -p quickest_first"
PLUGIN = """
import json, os
SECONDS = {}
def pytest_collection_modifyitems(items):
    if os.path.exists("chosen.json"):
        by_name = {item.nodeid: item for item in items}
        items[:] = [by_name[name] for name in json.load(open("chosen.json"))]
def pytest_runtest_logreport(report):
    SECONDS[report.nodeid] = SECONDS.get(report.nodeid, 0) + report.duration
def pytest_sessionfinish():
    if not os.path.exists("chosen.json"):
        json.dump(SECONDS, open("seconds.json", "w"))
"""


def sample(count: int, seed: int) -> list:
    """Every place is equally likely. Otherwise the eleven stand-ins of each `+` would crowd out the rest."""
    files = sorted(file for package in PACKAGES for file in Path("purerl", package).rglob("*.py"))
    places = defaultdict(list)
    with use_db("mutants.sqlite") as database:
        init(files, database, {})
        for [mutant] in (item.mutations for item in database.work_items):
            places[str(mutant.module_path), mutant.start_pos].append(mutant)
    chance = random.Random(seed)
    chosen = chance.sample(sorted(places), count)
    return [chance.choice(sorted(places[place], key=repr)) for place in chosen]


def laws_for(mutant, coverage: CoverageData, seconds: dict[str, float], share: float) -> list[str]:
    """A line that runs on import, or that no law reaches, meets them all."""
    contexts = coverage.contexts_by_lineno(str(mutant.module_path.resolve())).get(mutant.start_pos[0], [""])
    names = seconds if "" in contexts else {context.rpartition("|")[0] for context in contexts}
    names, allowed = sorted(names, key=seconds.get), share * (sum(seconds.values()) + 1)
    spent = accumulate(map(seconds.get, names))
    return [name for name, total in zip(names, spent, strict=True) if total <= allowed] or names[:1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutants", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=lambda text: set(map(int, text.split(","))))
    parser.add_argument("--share", type=float, default=1)
    options, tried, killed = parser.parse_args(), 0, 0
    with TemporaryDirectory() as copy:
        os.chdir(copy)
        os.environ.update(HYPOTHESIS_PROFILE="no-shrinking", PYTHONPATH=copy)
        shutil.copy(ROOT / "pyproject.toml", ".")
        for folder in ("purerl", "tests", "examples", "docs", "tools"):
            shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("__pycache__"))
        Path("quickest_first.py").write_text(PLUGIN)
        measured = [*PYTEST.split(), *TESTS.split(), "--cov=purerl", "--cov-context=test", "--cov-report="]
        subprocess.run(measured, check=True)
        # Checked by size and age, as is usual, the compiled original could pass for a mutant.
        compileall.compile_dir(
            "purerl", quiet=1, force=True, invalidation_mode=PycInvalidationMode.CHECKED_HASH
        )
        (coverage := CoverageData()).read()
        seconds = json.loads(Path("seconds.json").read_text())
        for number, mutant in enumerate(sample(options.mutants, options.seed)):
            if options.only and number not in options.only:
                continue
            laws = laws_for(mutant, coverage, seconds, options.share)
            Path("chosen.json").write_text(json.dumps(laws))
            command = " ".join([PYTEST, *{law.partition("::")[0] for law in laws}])
            result = mutate_and_test([mutant], command, timeout=30 + 3 * sum(map(seconds.get, laws)))
            tried, killed = tried + 1, killed + result.is_killed
            print(
                f"{number}: {result.test_outcome.value} {mutant.module_path}:{mutant.start_pos[0]}",
                flush=True,
            )
            if not result.is_killed:
                print(*(line for line in result.diff.splitlines() if line[:2] in ("- ", "+ ")), sep="\n")
    print(f"{killed} of {tried} killed")


if __name__ == "__main__":
    main()
