"""Running the examples of a page of the manual."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.cli import cli


def blocks(page):
    """(language, file name, text). A `console` block is long or needs a server, and is not run."""
    return re.findall(
        r'^```(python|sh|toml)(?: title="(.+?)")?\n(.*?)^```', page.read_text("utf-8"), re.M | re.S
    )


def run_examples(page):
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
