import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from purerl.system.machine import one_thread

ROOT = Path(__file__).parent.parent

# The same examples every time. HYPOTHESIS_PROFILE=deep searches further, at random.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("deep", settings.get_profile("seeded"), derandomize=False, max_examples=500)
settings.register_profile(
    "no-shrinking", settings.get_profile("seeded"), phases=[Phase.explicit, Phase.generate]
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(autouse=True, scope="session")
def _compiled_once(tmp_path_factory):
    """Where Python may keep no bytecode, every subprocess would compile purerl and its libraries anew."""
    if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
        os.environ["PYTHONPYCACHEPREFIX"] = str(tmp_path_factory.mktemp("bytecode"))


@pytest.fixture
def probes_in_a_child():
    """A test that asks for this has its environments tried out as a user's are."""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, request):
    """Subprocesses can import the test environments, as `tests.support.envs:Name`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    if "probes_in_a_child" not in request.fixturenames:  # a process for each would take minutes in all
        monkeypatch.setattr("purerl.workers.admission._in_a_child", lambda sent: None)
    with one_thread():
        yield
