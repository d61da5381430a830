"""The docs' examples run, and their links lead somewhere."""

import re

import pytest

from tests.conftest import ROOT
from tests.support.pages import blocks, run_examples

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
QUICK = {"README.md", "runs.md", "from-stable-baselines3.md"}  # the others need extras, or train for longer


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p.name not in QUICK))
        for p in PAGES
        if blocks(p)
    ],
)
def test_a_pages_examples_run(page):
    run_examples(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_text_names_each_file_to_create(page):
    """A repository's viewer drops a fence's title."""
    assert all(f"`{file}`" in page.read_text("utf-8") for _, file, _ in blocks(page) if file)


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
