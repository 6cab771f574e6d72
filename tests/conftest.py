import pytest
from hypothesis import HealthCheck, settings

from tests.rig.cell import running_cell
from tests.rig.common import ROOT, open_directory

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cell" in item.fixturenames or item.path.is_relative_to(ROOT / "tests/cell"):
            item.add_marker("system")


@pytest.fixture
def scratch():
    with open_directory() as path:
        yield path


@pytest.fixture
def cell():
    with running_cell() as started:
        yield started
