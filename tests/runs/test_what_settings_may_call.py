"""A settings file can come from a stranger, so it reaches only environments, wrappers and the user's code."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import purerl
from purerl import InputError
from purerl.runs.disk.folder import Folder
from tests.support.cli import cli
from tests.support.make import experiment

LOUD = "open('ran', 'w').close()\n"
MAKE = "import gymnasium\ndef make(**_):\n    return gymnasium.make('purerl/CartPole-v1')\n"
ALIAS = "import subprocess, sys\nsys.modules['old.alias'] = subprocess\n"
CALLS = [
    lambda: purerl.evaluate_run("run"),
    lambda: purerl.watch("run", "film.gif"),
    lambda: purerl.resume("run", steps=200),
    lambda: purerl.run("run/config.toml"),
    lambda: purerl.train("run/config.toml"),
    lambda: purerl.sweep("run/config.toml", {"agent.gamma": [0.9]}),
]


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.path", list(sys.path))
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if name == "old.alias" or str(tmp_path) in repr(vars(sys.modules[name]).get("__spec__")):
            del sys.modules[name]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def trained(env=None, **changes):
    small = {"steps": 1, "agent__envs": 2, "agent__batch_size": 32, "eval__episodes": 1}
    return purerl.run(experiment("cartpole-ppo", env, **small | changes), out="run", workers=1)


def edit(old, new):
    write("run/config.toml", Path("run/config.toml").read_text().replace(old, new))


def test_no_command_runs_a_shell_command_from_a_folder():
    trained()
    edit("purerl/CartPole-v1", "subprocess:getoutput")
    edit("[env.kwargs]", '[env.kwargs]\ncmd = "touch ran"')
    for call in CALLS:
        with pytest.raises(InputError, match=r"standard library.*--allow subprocess:getoutput"):
            call()
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("purerl:subprocess:getoutput", {}, "standard library"),
        ("this:CartPole-v1", {}, "standard library"),
        ("numpy:save", {}, "no environment class"),
        ("purerl.system.files:write", {}, "no environment class"),
        ("mine:getoutput", {"mine.py": "from subprocess import getoutput"}, "not defined in your code"),
        ("tool.__main__:Env", {"tool/__main__.py": LOUD}, "run a program"),
        ("run.gift:make", {"run/gift.py": LOUD + MAKE}, "inside a run's folder"),
        ("run.gift:CartPole-v1", {"run/__init__.py": LOUD}, "inside a run's folder"),
        ("b.gift:make", {"b/gift.py": LOUD, "b/config.toml": "", "b/episodes.csv": ""}, "a run's folder"),
        ("old.alias:getoutput", {"old.py": ALIAS}, "not defined in your code"),
        ("s.gift:make", {"s/gift.py": LOUD + MAKE, "s/sweep.json": "{}"}, "inside a run's folder"),
        ("env.lib.tool:make", {"env/lib/tool.py": MAKE, "env/pyvenv.cfg": ""}, "not defined in your code"),
    ],
)
def test_other_code_is_refused_before_it_runs(name, files, cause):
    trained()
    edit("purerl/CartPole-v1", name)
    for path, text in files.items():
        write(path, text)
    with pytest.raises(InputError, match=cause):
        purerl.evaluate_run("run")
    assert not Path("ran").exists()
    assert "this" not in sys.modules


@pytest.mark.parametrize("name", ["builtins:print", "gymnasium:make", "tests.support.envs:Coin"])
def test_a_wrapper_must_be_one(name):
    trained()
    edit("wrappers = []", f'wrappers = ["{name}"]')
    with pytest.raises(InputError, match="as its wrapper"):
        purerl.evaluate_run("run")


@pytest.mark.parametrize(
    "name",
    ["mine:make", "own.tasks:make", "gymnasium.envs.classic_control:CartPoleEnv", "gymnasium:CartPole-v1"],
)
def test_real_classes_registered_ids_and_the_users_code_need_no_leave(name):
    write("mine.py", MAKE)
    write("own/tasks.py", MAKE)
    [run] = trained(name, env__wrappers="gymnasium.wrappers:RecordEpisodeStatistics").runs
    assert purerl.evaluate_run("run")[0] == run.score


def test_a_runs_code_is_the_users_from_inside_its_folder(monkeypatch):
    [run] = trained().runs
    write("run/gift.py", MAKE)
    edit("purerl/CartPole-v1", "gift:make")
    monkeypatch.chdir("run")
    assert purerl.evaluate_run(".")[0] == run.score


@pytest.mark.slow
def test_what_the_caller_names_is_trusted():
    name = "gymnasium:make"
    [run] = trained(name, env__kwargs__id="purerl/CartPole-v1").runs
    assert purerl.evaluate_run("run", allow=[name]) == purerl.evaluate_run("run", env=name) == {0: run.score}
    assert purerl.watch("run", "film.gif", allow=name).total_return == run.score.mean_return
    assert purerl.resume("run", steps=100, allow=[name]).runs[0].steps == 128
    swept = purerl.sweep("run/config.toml", {"agent.gamma": [0.9]}, out="s", workers=1, allow=[name])
    assert swept.command == f"purerl run s/gamma=0.9/config.toml --allow {name}"
    shutil.move("run/result.json", ".")
    with pytest.raises(InputError, match=f"purerl resume run --allow {name}$"):
        trained(name, env__kwargs__id="purerl/CartPole-v1")


@pytest.mark.slow
def test_the_next_command_works_as_printed():
    options = ["--set", "env.kwargs.id=CartPole-v1", "--steps", 1, "--out=-run", "--workers", 1]
    out, _ = cli("run", "cartpole-ppo", "--env", "gymnasium:make", *options)
    words = out.splitlines()[-1].split()
    assert words == "Next: purerl eval ./-run --episodes 100 --allow gymnasium:make".split()  # noqa: SIM905
    assert "episodes 100" in cli(*words[2:])[0]


def test_a_name_is_not_trusted_because_it_also_occurs_among_the_arguments():
    trained()
    edit("purerl/CartPole-v1", "subprocess:run")
    edit("[eval.kwargs]", '[eval.kwargs]\nargs = ["touch", "ran", "subprocess:run"]')
    for call in CALLS:
        with pytest.raises(InputError, match="--allow subprocess:run"):
            call()
    with pytest.raises(InputError, match="--allow subprocess:run"):
        purerl.evaluate_run("run", changes={"env.options.note": "subprocess:run"})
    assert not Path("ran").exists()


def test_settings_stay_the_files_wherever_they_are_passed():
    write("mine.py", MAKE + "from subprocess import getoutput")
    trained("mine:make")
    stored = purerl.resume("run").experiment
    edit("mine:make", "mine:getoutput")
    edit("[env.kwargs]", '[env.kwargs]\ncmd = "touch ran"')
    theirs = Folder("run").experiment()
    for settings in (theirs, replace(theirs, seed=1), purerl.configure(stored, {"env": theirs.env})):
        with pytest.raises(InputError, match="--allow mine:getoutput"):
            purerl.run(purerl.configure(settings, {"env.masks": True, "steps": 2}))
    with pytest.raises(InputError, match="--allow mine:getoutput"):
        purerl.evaluate("random", theirs.env)
    assert not Path("ran").exists()
    assert purerl.evaluate("random", replace(theirs.env, id="gymnasium:make", kwargs={"id": "CartPole-v1"}))


def test_a_file_cannot_vouch_for_itself():
    trained()
    edit("[env]", '[env]\nprovenance = ["run/config.toml", [], ["subprocess:run"]]')
    with pytest.raises(InputError, match="no such setting"):
        purerl.evaluate_run("run")


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("name", ["their.helper:make", "their.code.helper:CartPole-v1"])
def test_code_from_the_same_archive_is_not_the_users(name, linked, monkeypatch):
    trained()
    edit("purerl/CartPole-v1", name)
    home = Path("elsewhere" if linked else "mine/their")
    write(home / "helper.py", LOUD + MAKE)
    write(home / "code/helper.py", LOUD)
    shutil.move("run", home / "run")
    Path("mine").mkdir(exist_ok=True)
    monkeypatch.chdir("mine")
    if linked:
        Path("their").symlink_to("../elsewhere")
    with pytest.raises(InputError, match="may have come with it"):
        purerl.evaluate_run("their/run")
    assert not Path("ran").exists()
    assert purerl.evaluate_run("their/run", allow=[name])


def test_a_file_does_not_choose_where_an_installed_wrapper_writes():
    trained()
    name = "gymnasium.wrappers:RecordVideo"
    edit("wrappers = []", f'wrappers = [{{name = "{name}", kwargs = {{video_folder = "chosen"}}}}]')
    edit("[env.kwargs]", '[env.kwargs]\nrender_mode = "rgb_array"')
    for call in CALLS:
        with pytest.raises(InputError, match=f"video_folder = 'chosen' may choose where.*--allow {name}"):
            call()
    assert not Path("chosen").exists()


WRITES = """import gymnasium
def make(file="", **places):
    for place in places.values():
        open(place, "w").close()
    return gymnasium.make("purerl/CartPole-v1")
"""


@pytest.mark.parametrize("table", ["env.kwargs", "eval.kwargs"])
@pytest.mark.parametrize("parameter", ["log", "outFile", "savepath", "data_dir"])
def test_a_file_keeps_the_users_code_from_writing_outside_the_current_folder(table, parameter, monkeypatch):
    write("here/mine.py", WRITES)
    monkeypatch.chdir("here")
    trained("mine:make")
    edit(f"[{table}]", f'[{table}]\nfile = "/data/test.csv"\n{parameter} = "inside"')
    assert purerl.evaluate_run("run")
    edit('"inside"', '"run/../../outside"')
    for call in (CALLS[0], CALLS[3], lambda: purerl.evaluate_run("run", env=sys.modules["mine"].make)):
        with pytest.raises(InputError, match=r"outside the current folder.*--allow mine:make"):
            call()
    assert not Path("../outside").exists()
    purerl.evaluate_run("run", changes={f"env.kwargs.{parameter}": "../given"})
    purerl.evaluate_run("run", allow=["mine:make"])
    assert Path("../given").exists()
    assert Path("../outside").exists()


def test_a_printed_command_allows_the_place_that_the_user_chose(monkeypatch):
    write("here/mine.py", WRITES)
    monkeypatch.chdir("here")
    chosen = experiment("cartpole-ppo", "mine:make", steps=1, eval__episodes=1, env__kwargs__log="../log")
    swept = purerl.sweep(chosen, {"agent.gamma": [0.9]}, out="s", workers=1)
    assert swept.command == "purerl run s/gamma=0.9/config.toml --allow mine:make"
