import contextlib

import pytest

from tests.rig.shim import install_shim
from tests.shim.pipes import driving
from tests.shim.stand_in import StandIn


@pytest.fixture(autouse=True)
def no_socket_override(monkeypatch):
    monkeypatch.delenv("JSVD_SOCKET", raising=False)


@pytest.fixture
def daemon(scratch):
    stand_in = StandIn(scratch / "jsvd.sock").start()
    yield stand_in
    stand_in.stop()


@pytest.fixture
def start(scratch):
    """Starts a shim with the plain handshake and the given settings."""
    defaults = {"socket": scratch / "jsvd.sock", "handshake": "plain"}
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(driving(install_shim(scratch, **defaults | settings)))
