"""What worked with an earlier release still works. Never change tests/data/release-* to make this pass."""

import json
import socket

import pytest

from tests.released import observe
from tests.released.recorded import RELEASES, assert_kept, losses
from tests.rig.common import ROOT
from tests.rig.daemon import running_daemon

releases = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
EXAMPLES = sorted(path.parent for path in ROOT.glob("tests/data/release-*/examples/*/policy.toml"))


def test_the_first_release_is_among_those_tested():
    assert sum(example.parts[-3] == "release-0.1.0" for example in EXAMPLES) == 9


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_an_example_loads_and_passes_its_table(example):
    status, output = observe.run("lint", "-c", "policy.toml", cwd=example)
    assert status == 0, output
    status, output = observe.run("test", "-c", "policy.toml", "tests.toml", cwd=example)
    assert status == 0, output
    assert f"{(example / 'tests.toml').read_text().count('[[case]]')} passed" in output


@releases
@pytest.mark.parametrize("part", [observe.flags, observe.check, observe.lint, observe.daemon, observe.python])
def test_the_public_surface_is_kept(release, part):
    assert_kept(release, part)


@releases
def test_an_installed_shim_gets_the_same_bytes_in_reply(release):
    """frames.json holds, in hex, what that release's shim and daemon sent each other over one connection."""
    recorded = json.loads((release / "frames.json").read_text())
    with running_daemon(recorded["policy"]) as daemon, socket.socket(socket.AF_UNIX) as shim:
        shim.settimeout(30)
        shim.connect(str(daemon.socket))
        with shim.makefile("rb") as replies:
            for exchange in recorded["exchanges"]:
                shim.sendall(bytes.fromhex(exchange["request"]))
                length = replies.read(4)
                assert length + replies.read(int.from_bytes(length)) == bytes.fromhex(exchange["reply"])


@pytest.mark.parametrize(
    ("now", "lost"),
    [
        ({"facts": ["b", "new", "a"], "json": {"rows": [{"n": 1, "new": 2}]}, "new": []}, 0),
        ({"facts": ["a"], "json": {"rows": [{"n": 1}]}}, 1),
        ({"facts": ["a", "b"], "json": {"rows": [{"n": True}]}}, 1),
        ({"facts": ["a", "b"], "json": {"rows": [{"renamed": 1}]}}, 1),
        ({"facts": ["a", "b"], "json": {"rows": [{"n": 1}, {"n": 1}]}}, 1),
        ({}, 3),
    ],
)
def test_the_comparison_allows_additions_and_nothing_else(now, lost):
    assert len(list(losses({"facts": ["a", "b"], "json": {"rows": [{"n": 1}]}}, now))) == lost
