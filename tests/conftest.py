import pytest
from hypothesis import HealthCheck, settings

from tests.rig.cell import running_cell
from tests.rig.common import ROOT, open_directory

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


# These files start many daemons, workers or commands. Together they would take `make quick` several minutes.
SLOW = {
    *("test_docs.py", "test_packaging.py", "analysis/test_compare.py", "cli/test_team_policy.py"),
    *("daemon/test_drain.py", "daemon/test_lookups.py", "daemon/test_reload.py", "daemon/test_start.py"),
    *("history/test_writer.py", "revisions/test_fallback.py", "revisions/test_policy_commands.py"),
    *("daemon/test_usage.py", "workers/test_faults.py", "workers/test_pool.py"),
    "analysis/test_replay_accounting.py",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cell" in item.fixturenames or item.path.is_relative_to(ROOT / "tests/cell"):
            item.add_marker("system")
        if str(item.path.relative_to(ROOT / "tests")) in SLOW:
            item.add_marker("slow")


@pytest.fixture
def scratch():
    with open_directory() as path:
        yield path


@pytest.fixture
def cell():
    with running_cell() as started:
        yield started
