"""Running the real command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def start(*arguments, **options):
    command = [sys.executable, "-P", "-m", "purerl_cli", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes, **options)


def finish(process, code=0):
    """Its output. The pipes close only once its workers have gone too, so an orphan fails this."""
    try:
        out, err = process.communicate(timeout=180)
    finally:
        process.kill()
    assert process.returncode == code, err
    return out, err


def cli(*arguments, code=0, **options):
    return finish(start(*arguments, **options), code)


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json")[0])


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def contents(folder):
    """Every file's bytes and time, to show that nothing changed."""
    return {
        path: (path.read_bytes(), os.stat(path).st_mtime_ns)
        for path in Path(folder).rglob("*")
        if path.is_file()
    }
