import pytest
from hypothesis import HealthCheck, settings

from tests.rig.cell import running_cell
from tests.rig.common import open_directory

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture
def scratch():
    with open_directory() as path:
        yield path


@pytest.fixture
def cell():
    with running_cell() as started:
        yield started
