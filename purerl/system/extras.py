"""Optional dependencies."""

import json
from importlib.util import find_spec
from typing import Any

from purerl.core.errors import InputError
from purerl.system.shell import quoted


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
