"""Compares today's jsvd with what was recorded from each release."""

import json

from tests.rig.common import ROOT

RELEASES = sorted(ROOT.glob("tests/data/release-*"))


def differences(then, now, path=""):
    """What `now` has lost or changed. A new key is no difference; a list must keep its length and order."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key in now:
                yield from differences(value, now[key], f"{path}[{key!r}]")
            else:
                yield f"{path}[{key!r}] is gone"
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif then != now or isinstance(then, bool) != isinstance(now, bool):
        yield f"{path} was {then!r}, and is {now!r}"


def losses(then, now):
    """As `differences`, but a list at the top is a set of facts, to which more may be added."""
    for key, value in then.items():
        if isinstance(value, list):
            yield from (f"{key}: {fact!r} is gone" for fact in value if fact not in now.get(key, []))
        else:
            yield from differences({key: value}, now)


def assert_kept(release, observe):
    """`observe` is one of the functions in observe.py, and its recording has the same name."""
    then = json.loads((release / f"{observe.__name__}.json").read_text())
    assert then, "the recording is empty"
    lost = list(losses(then, observe(release / "examples")))
    assert not lost, "\n".join([f"Users of {release.name} rely on these:", *lost])
