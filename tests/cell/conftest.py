"""The marker `not_on`, for a test that cannot apply to an engine."""

import pytest

from tests.rig.engine import ENGINE

_LEFT_OUT = pytest.StashKey[dict[str, str]]()


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "not_on(*engines, reason): cannot apply to these, such as ocs or ocs-9.0"
    )


@pytest.hookimpl(trylast=True)  # after -m, so that `make quick` needs no engine
def pytest_collection_modifyitems(config, items):
    reasons = {
        item: mark.kwargs["reason"]
        for item in items
        for mark in item.iter_markers("not_on")
        if ENGINE.is_one_of(*mark.args)
    }
    items[:] = [item for item in items if item not in reasons]
    config.hook.pytest_deselected(items=list(reasons))
    config.stash[_LEFT_OUT] = {item.nodeid.partition("[")[0]: reason for item, reason in reasons.items()}


def pytest_terminal_summary(terminalreporter, config):
    for test, reason in config.stash.get(_LEFT_OUT, {}).items():
        terminalreporter.write_line(f"Left out on {ENGINE.name}, in whole or part: {test}: {reason}")
