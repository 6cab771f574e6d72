import pytest

from tests.rig.daemon import running_daemon
from tests.workers.unruly import POLICY, SITE


@pytest.fixture(scope="module")
def shared_daemon():
    with running_daemon("") as daemon:
        yield daemon


@pytest.fixture
def daemon(shared_daemon):
    """A daemon with fresh workers for the unruly rule, and an empty log."""
    (shared_daemon.directory / "site.py").write_text(SITE)
    shared_daemon.load(POLICY)
    (shared_daemon.directory / "log").write_text("")
    return shared_daemon
