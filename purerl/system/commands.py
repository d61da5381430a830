"""Commands for a person to copy into this machine's shell, such as the one that installs an extra."""

import json
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

from purerl.core.errors import InputError


def command(*words: object) -> str:
    """The purerl command with these arguments."""
    return quoted("purerl", *words)


def quoted(*words: object) -> str:
    texts = map(_text, words)
    return " ".join(map(_for_windows, texts)) if sys.platform == "win32" else shlex.join(texts)


def _text(word: object) -> str:
    """A path that starts with a dash must not read as an option."""
    return f"./{word}" if isinstance(word, PurePath) and str(word).startswith("-") else str(word)


def _for_windows(text: str) -> str:
    """Double quotes are the only ones that both cmd and PowerShell know."""
    return text if re.fullmatch(r"[\w./\\:=+-]+", text) else '"' + text.replace('"', '""') + '"'


def require(extra: str, purpose: str, *modules: str) -> None:
    """Fail with the command that installs `extra`, unless all of `modules` are there."""
    if not all(map(find_spec, modules)):
        raise InputError(missing(extra, purpose))


def missing(extra: str, purpose: str) -> str:
    from importlib import metadata

    installed = metadata.distribution("purerl")
    pip = "uv pip" if (installed.read_text("INSTALLER") or "").strip() == "uv" else "pip"
    source = _source(extra, json.loads(installed.read_text("direct_url.json") or "{}"))
    return f"{purpose} needs the '{extra}' extra. Install it with: {pip} install {quoted(*source)}"


def _source(extra: str, origin: dict[str, Any]) -> list[str]:
    """purerl is not on PyPI, so the command names the place that this copy came from."""
    from urllib.parse import urlparse
    from urllib.request import url2pathname

    if "vcs_info" in origin:
        return [f"purerl[{extra}] @ git+{origin['url']}"]
    place = url2pathname(urlparse(origin["url"]).path) if origin.get("url", "").startswith("file:") else "."
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    return [*editable, f"{place}[{extra}]"]
