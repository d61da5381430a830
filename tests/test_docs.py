"""The docs' examples run, and their links lead somewhere."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support.cli import cli

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
NEEDS_EXTRAS = {"exporting.md", "real-work.md"}


def blocks(page):
    """(language, file name, text). A `console` block is long or needs a server, and is not run."""
    found = re.findall(
        r'^```(python|sh|toml)(?: title="(.+?)")?\n(.*?)^```', page.read_text("utf-8"), re.M | re.S
    )
    return [] if page.name == "CONTRIBUTING.md" else found


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p.name in NEEDS_EXTRAS))
        for p in PAGES
        if blocks(p)
    ],
)
def test_a_pages_examples_run(page):
    program = ""
    for language, file, text in blocks(page):
        if file:
            Path(file).write_text(text, "utf-8")
        elif language == "sh":
            for name, *arguments in map(shlex.split, text.splitlines()):
                assert name == "purerl"
                cli(*arguments)
        else:
            program += text
    Path("page.py").write_text(program, "utf-8")
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_link_leads_to_a_file_that_has_the_names_it_shows(page):
    for text, target in re.findall(
        r"\[((?:`[^`]*`|[^][])*)\]\((?!http)([^)#]+)[^)]*\)", page.read_text("utf-8")
    ):
        assert (page.parent / target).exists(), target
        for name in re.findall(r"`(\w+)[`(]", text) if target.endswith(".py") else []:
            assert re.search(rf"^(def |class )?{name}\b", (page.parent / target).read_text("utf-8"), re.M), (
                name
            )


def test_the_reference_is_up_to_date():
    tool = runpy.run_path(str(ROOT / "tools/write_reference.py"))
    assert (ROOT / "docs/settings.md").read_text("utf-8") == tool["settings_page"]()
    assert (ROOT / "docs/api.md").read_text("utf-8") == tool["api_page"]()


@pytest.mark.slow
def test_the_contributing_guides_agent_needs_one_file_and_one_row():
    guide = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    agent, row = (re.search(rf"```{kind}\n(.*?)```", guide, re.S)[1] for kind in ("python", "text"))
    shutil.copy(ROOT / "pyproject.toml", ".")
    for folder in ("purerl", "tests"):
        shutil.copytree(ROOT / folder, folder)
    Path("purerl/agents/a2c.py").write_text(agent, "utf-8")
    laws = Path("tests/spec/test_agents.py")
    laws.write_text(laws.read_text("utf-8").replace("AGENTS = {\n", "AGENTS = {\n" + row), "utf-8")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-n0",
        "-q",
        "tests/spec",
        "-k",
        "a2c or has_a_row or public_function",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
