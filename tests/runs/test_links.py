"""A run, a sweep or a search can come from a stranger, so nothing is written through a link inside one."""

import shutil
from pathlib import Path

import pytest

import purerl
from purerl import InputError
from tests.support.cli import contents
from tests.support.work import HERE, small

FILES = [
    ".lock",
    "curve.png",
    "curve.png.partial",
    "config.toml.partial",
    "result.json.partial",
    "episodes.csv.partial",
    "extensions.csv",
    "error.txt",
    "checkpoints/seed-0/last.safetensors.partial",
]


def link_to(target, link, kind):
    Path(link).unlink(missing_ok=True)
    getattr(Path(link), f"{kind}_to")(Path(target).absolute())


@pytest.mark.parametrize("kind", ["symlink", "hardlink"])
def test_a_run_goes_on_without_touching_the_files_that_its_links_lead_to(kind):
    purerl.run(small(steps=64), out="run", workers=1)
    shutil.copytree("run", "plain")
    Path("outside").mkdir()
    for number, name in enumerate(FILES):
        Path(f"outside/{number}").write_text("mine")
        link_to(f"outside/{number}", f"run/{name}", kind)
    for name in ("episodes.csv", "metrics.csv", "config.toml", "checkpoints/seed-0/last.safetensors"):
        link_to(shutil.copy(f"run/{name}", "outside"), f"run/{name}", kind)
    before = contents("outside")
    Path("alias").symlink_to("run")
    linked, plain = (purerl.resume(name, steps=128, workers=1) for name in ("alias", "plain"))
    assert contents("outside") == before
    assert linked.runs == plain.runs


@pytest.mark.parametrize(
    "name", ["checkpoints", "checkpoints/seed-0", "buffers", "tensorboard", "kept/seed-0"]
)
def test_a_linked_folder_inside_a_run_is_refused(name):
    purerl.run(small(steps=64, log__keep_every=32), out="run", workers=1)
    Path("run", name).mkdir(exist_ok=True)
    shutil.move(f"run/{name}", "outside")
    Path("run", name).symlink_to(Path("outside").absolute())
    before = contents("outside")
    with pytest.raises(InputError, match="is a link"):
        purerl.resume("run", steps=128, workers=1)
    assert contents("outside") == before


def test_a_new_seeds_folder_is_not_made_through_a_link():
    purerl.run(small(steps=64), out="run", workers=1)
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace("seeds = 1", "seeds = 2"))
    Path("run/checkpoints/seed-1.partial").symlink_to(Path("outside").absolute())
    assert len(purerl.resume("run", workers=1).runs) == 2
    assert not Path("outside").exists()


def test_a_sweeps_member_is_no_link():
    for folder in ("sweep", "outside"):
        Path(folder).mkdir()
    Path("sweep/sweep.json").write_text("{}")
    Path("sweep/gamma=0.9").symlink_to("../outside")
    with pytest.raises(InputError, match="is a link"):
        purerl.sweep(small(steps=64), {"agent.gamma": [0.9]}, out="sweep", workers=1)
    assert not any(Path("outside").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["symlink", "hardlink"])
def test_a_search_goes_on_in_a_database_of_its_own(kind):
    options = {"steps": 64, "seeds": 1, "finalists": 1, "out": "search", "workers": 1}
    purerl.tune("cartpole-ppo", f"{HERE}:Paid", trials=1, **options)
    Path("outside").mkdir()
    link_to(shutil.copy("search/tune.db", "outside"), "search/tune.db", kind)
    Path("outside/journal").write_text("mine")
    link_to("outside/journal", "search/tune.db-journal", kind)
    before = contents("outside")
    assert len(purerl.tune("cartpole-ppo", f"{HERE}:Paid", trials=2, **options).trials) == 2
    assert contents("outside") == before
