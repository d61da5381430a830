"""A stranger's files may hold a terminal's escape codes. Commands show them as text."""

import shutil
from pathlib import Path

import pytest

import purerl
from tests.support.cli import cli
from tests.support.work import small

ESCAPES = "\x1b]0;title\x07\x9b2J"
SHOWN = r"\x1b]0;title\x07\x9b2J"


@pytest.mark.slow
def test_no_escape_reaches_the_terminal_in_a_result_or_an_error():
    purerl.run(small(steps=64), out="run", workers=1)
    shutil.copytree("run", f"run{ESCAPES}")
    ranking, _ = cli("compare", "run", f"run{ESCAPES}")
    config = Path("run/config.toml")
    config.write_text('"\\u001b]0;title\\u0007\\u009b2J" = 1\n' + config.read_text())
    _, error = cli("compare", "run", code=2)
    for text in (ranking, error):
        assert SHOWN in text
        assert not set(text) & {"\x1b", "\x07", "\x9b"}


@pytest.mark.slow
def test_no_escape_reaches_the_terminal_in_a_workers_warning():
    Path("mine.py").write_text("import gymnasium\ndef make(**_):\n    return gymnasium.make('CartPole-v1')")
    key = '"\\u001b]0;title\\u0007\\u009b2J"'
    Path("theirs.toml").write_text(f'steps = 1\nenv.id = "mine:make"\nenv.kwargs.{key} = "no"')
    _, said = cli("run", "theirs.toml", "--seeds", 2, "--workers", 2)
    assert SHOWN in said
    assert "\x1b" not in said
