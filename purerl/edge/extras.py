"""Optional dependencies."""

import json
import shlex
from importlib.util import find_spec

from purerl.core.errors import InputError


def require(extra: str, purpose: str, *modules: str) -> None:
    """Fail with the command that installs `extra`, unless all of `modules` are there."""
    if not all(map(find_spec, modules)):
        raise InputError(missing(extra, purpose))


def missing(extra: str, purpose: str) -> str:
    return (
        f"{purpose} needs the '{extra}' extra. Install it with: pip install {shlex.quote(_source(extra))}\n"
        f"(in a clone, with uv: uv sync --inexact --extra {extra})"
    )


def _source(extra: str) -> str:
    """purerl is not on PyPI, so the command names the place that this copy came from."""
    from importlib import metadata
    from urllib.parse import urlparse
    from urllib.request import url2pathname

    origin = json.loads(metadata.distribution("purerl").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        return f"purerl[{extra}] @ git+{origin['url']}"
    if origin.get("url", "").startswith("file:"):
        return f"{url2pathname(urlparse(origin['url']).path)}[{extra}]"
    return f".[{extra}]"
