"""Folders as people edit them: settings changed, files deleted, and logs saved by other programs."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest

import purerl
from purerl import InputError
from purerl.runs.disk.curves import read_curve
from purerl.runs.disk.folder import Folder
from tests.conftest import ROOT
from tests.support.cli import contents
from tests.support.envs import Coin
from tests.support.make import experiment

SMALL = {"steps": 256, "agent__envs": 4, "agent__rollout_steps": 16, "agent__batch_size": 64}
LOGS = ["episodes.csv", "metrics.csv", "evaluations.csv"]


def small(env=None, **changes):
    return experiment("cartpole-ppo", env, **SMALL | {"eval__episodes": 2} | changes)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A finished run of two seeds, and the same after it was made longer."""
    root = tmp_path_factory.mktemp("stored")
    purerl.run(small(seeds=2), out=root / "run", workers=1)
    purerl.resume(shutil.copytree(root / "run", root / "longer"), steps=384, workers=1)
    return root


@pytest.fixture(autouse=True)
def _a_copy(_in_a_folder_of_its_own, stored):
    shutil.copytree(stored / "run", "run")


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new, 1))


def assert_refused(cause, folder="run"):
    before = {path: each for path, each in contents(folder).items() if path.name != ".lock"}
    with pytest.raises(InputError, match=cause):
        purerl.resume(folder, steps=384, workers=1)
    assert {path: each for path, each in contents(folder).items() if path.name != ".lock"} == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("seeds = 2", "seeds = 1", "seeds = 1, which leaves out the folder's seed 1"),
        ("seed = 0", "seed = 5", "seed = 5 .* leaves out the folder's seed 0"),
        ('"tanh"', '"relu"', 'agent.activation was "tanh" and is now "relu"'),
        ("CartPole-v1", "CartPole-v0", "env.id was"),
        ("[env.kwargs]", "[env.kwargs]\nmax_episode_steps = 9", "env.kwargs.max_episode_steps was unset"),
        ("info = []", 'info = ["x"]', "env.info was"),
        ("gamma = 0.98", "gamma = 0.5", "agent.gamma was 0.98"),
        ("sample = false", "sample = true", "eval.sample was false"),
        ("steps = 256", "steps = 100", "steps can only rise"),
    ],
)
def test_an_edit_that_would_falsify_the_record_is_refused_by_name(old, new, cause):
    edit("run/config.toml", old, new)
    assert_refused(cause)
    with pytest.raises(InputError, match=cause):
        purerl.compare(["run"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"tanh"', '"relu"', "agent.activation was 'tanh'"),
        ("seed = 0", "seed = 1", "leaves out"),
        ("info = []", 'info = ["x"]', "no column 'x'"),
    ],
)
def test_a_folder_of_the_first_release_is_checked_as_far_as_it_can_be(old, new, cause):
    shutil.copytree(ROOT / "tests/fixtures/format-1/ppo", "old")
    edit("old/config.toml", old, new)
    assert_refused(cause, "old")


def test_a_new_rate_budget_or_seed_is_taken_and_recorded():
    for old, new in (
        ("learning_rate = 0.01", "learning_rate = 0.5"),
        ("256", "320"),
        ("seeds = 2", "seeds = 3"),
    ):
        edit("run/config.toml", old, new)
    assert [run.from_step for run in purerl.resume("run", workers=1).runs] == [256, 256, 0]
    assert "1,256,agent.learning_rate,0.01,0.5" in Path("run/edits.csv").read_text().split()
    assert "1,256,256,,320," in Path("run/extensions.csv").read_text().split()


@pytest.mark.parametrize("lost", [["checkpoints/seed-1/last.safetensors", "result.json"], ["checkpoints"]])
def test_a_lost_last_checkpoint_costs_nothing_more(lost):
    for name in lost:
        shutil.move(f"run/{name}", ".")
    assert_refused("last.safetensors is missing")


def test_rows_that_no_checkpoint_supersedes_are_kept(stored):
    shutil.rmtree("run/checkpoints")
    Path("run/result.json").unlink()
    edit("run/config.toml", "gamma = 0.98", "gamma = 0.5")
    purerl.resume("run", workers=1)
    for name in LOGS:
        assert Path("run/before-restart", name).read_text() == (stored / "run" / name).read_text()


def saved(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


RESAVED = {
    "quotes": lambda rows: "\ufeff" + saved(rows, quoting=csv.QUOTE_ALL),
    "semicolons": lambda rows: saved([[x.replace(".", ",") for x in row] for row in rows], delimiter=";"),
    "tabs": lambda rows: saved(rows, delimiter="\t"),
    "empty rows": lambda rows: saved(each for row in rows for each in ([""] * len(row), row, [])),
    "an index": lambda rows: saved([str(i - 1) * (i > 0), *row] for i, row in enumerate(rows)),
    "float counters": lambda rows: saved([rows[0], *([f"{row[0]}.0", *row[1:]] for row in rows[1:])]),
    "no final newline": lambda rows: saved(rows).rstrip(),
    "columns reversed": lambda rows: saved(row[::-1] for row in rows),
}


def resave(name, how):
    path = Path("run", name)
    path.write_bytes(how(list(csv.reader(path.read_text().splitlines()))).encode())


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("how", RESAVED)
def test_logs_saved_by_another_program_give_the_clean_result(how, stored):
    for name in LOGS:
        resave(name, RESAVED[how])
    for metric in ("length", "explained_variance", "eval_return"):
        ours, clean = (read_curve(Folder(each), metric, "steps") for each in ("run", stored / "run"))
        assert np.array_equal(ours.y, clean.y)
    purerl.resume("run", steps=384, workers=1)
    for name in LOGS:
        assert table(Path("run", name)) == table(stored / "longer" / name)


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize(
    ("how", "cause"),
    [
        (lambda rows: saved(row[:-1] for row in rows), "has no column"),
        (lambda rows: saved(row[1:] for row in rows), "has no column 'seed'"),
        (lambda rows: saved(rows[:-1]) + "1,2", "cut short"),
        (lambda rows: "", "cut short"),
        (lambda rows: saved([["My run"], *rows]), "first row"),
        (lambda rows: saved([*rows[:-1], [*rows[-1][:-1], "n/a"]]), "'n/a'"),
        (lambda rows: saved([rows[0], rows[1][:-1], *rows[2:]]), "line 2"),
    ],
)
def test_a_log_that_lost_something_is_named_with_the_cause(name, how, cause):
    resave(name, how)
    assert_refused(f"{name}.*{cause}")


def test_a_short_log_is_drawn_with_a_notice_and_can_be_moved_away(caplog):
    resave("episodes.csv", lambda rows: saved(rows[:-2]))
    purerl.plot(["run"], "plot.png")
    assert "episodes.csv is cut short" in caplog.text
    shutil.move("run/episodes.csv", ".")
    purerl.resume("run", steps=384, workers=1)
    assert purerl.resume("run", steps=448, workers=1).runs[0].from_step == 384


def test_a_persons_remarks_are_kept_and_an_infinity_is_left_out_of_the_curve():
    resave(
        "episodes.csv",
        lambda rows: saved([*row, "seen, twice" if i else "remark"] for i, row in enumerate(rows)),
    )
    edit("run/episodes.csv", ".0,", "e999,")
    purerl.resume("run", steps=384, workers=1)
    remarks = [row["remark"] for row in table(Path("run/episodes.csv"))]
    assert (remarks[0], remarks[-1]) == ("seen, twice", "")
    assert np.isfinite(read_curve(Folder("run"), "return", "steps").y).all()


def test_a_run_whose_logs_were_all_moved_away_still_ends():
    for name in (*LOGS, "result.json"):
        shutil.move(f"run/{name}", ".")
    assert [run.steps for run in purerl.resume("run").runs] == [256, 256]


def test_a_column_that_an_old_log_lacks_is_added_under_its_name():
    shutil.copytree(ROOT / "tests/fixtures/format-1/ppo", "old")
    shutil.copytree("old", "whole")
    resave("../old/metrics.csv", lambda rows: saved(row[:5] + row[6:] for row in rows))
    for folder in ("old", "whole"):
        purerl.resume(folder, steps=400)
    assert table(Path("old/metrics.csv"))[4:] == table(Path("whole/metrics.csv"))[4:]


class Named(Coin):
    def info(self):
        return {"entropy": 7, "eval_return": -7}


def test_info_names_never_take_the_place_of_purerls_own(monkeypatch):
    monkeypatch.setattr("tests.support.envs.Coin", Named)
    purerl.run(small("Coin", env__info=["entropy", "eval_return"]), out="named")
    curves = {name: read_curve(Folder("named"), name, "steps").y for name in ("entropy", "eval_return")}
    assert curves["entropy"].max() <= np.log(2) + 1e-6
    assert curves["eval_return"].min() >= 0
    assert (read_curve(Folder("named"), "info.entropy", "steps").y == 7).all()
    with pytest.raises(InputError, match="eval_x_std"):
        purerl.run(small("Coin", env__info=["x", "x_std"]))


@pytest.mark.parametrize(
    ("write", "path", "cause"),
    [
        (lambda path: purerl.plot(["run"], path), "run/curve.png", "run's own"),
        (lambda path: purerl.compare(["run"], path), "run/../run/curve.png", "run's own"),
        (lambda path: purerl.plot(["run"], path), "notes.png", "another type"),
        (lambda path: purerl.watch("run", path), "notes.gif", "another type"),
        (lambda path: purerl.plot(["run"], path), "notes.gif/plot.png", "is a file"),
        (lambda path: purerl.save_policy(purerl.load_policy("run"), path), "notes.png", "another type"),
        (lambda path: purerl.save_policy(purerl.load_policy("run"), path), "run/config.toml", "run's own"),
        (
            lambda path: purerl.save_policy(purerl.load_policy("run"), path),
            "run/checkpoints/seed-0/last.safetensors",
            "run's own",
        ),
    ],
)
def test_a_named_output_replaces_no_runs_file_and_none_of_another_type(write, path, cause):
    for name in ("notes.png", "notes.gif"):
        Path(name).write_text("my notes")
    before = contents(".")
    with pytest.raises(InputError, match=cause):
        write(path)
    assert contents(".") == before


@pytest.mark.slow
def test_a_named_output_replaces_its_like():
    for seed in (0, 1):
        purerl.save_policy(purerl.load_policy("run", seed), "run/mine")
        purerl.watch("run", "film.gif", max_steps=2)
        for suffix in ("png", "svg", "pdf", "jpg"):
            purerl.plot("run", f"run/mine.{suffix}")
    assert purerl.load_policy("run/mine") == purerl.load_policy("run", 1)


@pytest.mark.slow
def test_an_onnx_model_replaces_only_an_onnx_model():
    shutil.copy("run/checkpoints/seed-0/last.safetensors", "kept.safetensors")
    for path in ("run/checkpoints/seed-0/last.safetensors", "run/episodes.csv", "kept.safetensors"):
        with pytest.raises(InputError, match="Choose another name"):
            purerl.export_onnx("run", path)
    for path in ("model.onnx", "model"):
        assert purerl.export_onnx("run", path).read_bytes() == purerl.export_onnx("run", path).read_bytes()


def test_one_path_stands_for_a_list_of_one():
    assert purerl.compare("run") == purerl.compare(Path("run")) == purerl.compare(["run"])
    assert purerl.plot("run", "a.png").read_bytes() == purerl.plot(["run"], "b.png").read_bytes()
