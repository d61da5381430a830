"""Every default and every limit of a setting is the one that the manual gives."""

import runpy

from tests.conftest import ROOT


def test_the_reference_is_up_to_date():
    tool = runpy.run_path(str(ROOT / "tools/write_settings.py"))
    assert (ROOT / "docs/settings.md").read_text("utf-8") == tool["settings_page"]()
