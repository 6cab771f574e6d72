"""Imports run one way, as docs/architecture.md says."""

import ast
import re
import subprocess
import sys

import pytest

from tests.rig.common import ROOT

MAY_IMPORT = {
    "job": set(),
    "process": {"job"},
    "protocol": {"job"},
    "cluster": {"job"},
    "fit": {"job", "cluster"},
    "expression": {"job", "cluster"},
    "policy": {"job", "protocol", "cluster", "expression"},
    "rules": {"accounting", "job", "cluster", "fit", "expression", "policy"},
    "lookups": {"job", "process", "expression", "policy"},
    "workers": {"job", "process", "protocol", "expression", "policy"},
    "revisions": {"job"},
    "history": {"job", "policy"},
    "accounting": {"job", "process", "policy", "history"},
    "queued": {"job", "process", "cluster", "fit", "expression", "policy", "lookups", "history"},
}
LIBRARIES = set(MAY_IMPORT)
MAY_IMPORT |= {
    "analysis": LIBRARIES,
    "testing": LIBRARIES - {"history", "accounting"} | {"analysis"},
    "daemon": LIBRARIES,
    "install": LIBRARIES,
    "doctor": LIBRARIES | {"daemon", "install"},
    "cli": LIBRARIES | {"analysis", "testing", "daemon", "install", "doctor"},
}


def imported(package):
    for path in (ROOT / "jsvd" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, path
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_every_package_is_listed():
    assert {path.parent.name for path in ROOT.glob("jsvd/*/__init__.py")} == MAY_IMPORT.keys()


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(package):
    ours = {name for name in imported(package) if name.startswith("jsvd.")}
    assert {name for name in ours if name.split(".")[1] not in {package, *MAY_IMPORT[package]}} == set()


@pytest.mark.parametrize("package", sorted(MAY_IMPORT.keys() - {"cli"}))
def test_only_the_commands_import_click(package):
    assert "click" not in {name.partition(".")[0] for name in imported(package)}


@pytest.mark.parametrize("package", ["job", "protocol"])
def test_the_job_and_the_protocol_do_no_io(package):
    modules = {name.partition(".")[0] for name in imported(package)}
    assert not modules & {"os", "io", "sys", "socket", "subprocess", "pathlib", "asyncio", "logging"}


def test_check_imports_nothing_that_only_the_daemon_or_a_table_needs():
    argv = [
        "-X",
        "importtime",
        "-m",
        "jsvd",
        "check",
        "-c",
        "bench/twenty_rules.toml",
        *("--user", "root"),
        "--",
        "-b",
        "y",
        "true",
    ]
    done = subprocess.run([sys.executable, *argv], cwd=ROOT, capture_output=True, text=True, check=True)
    modules = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "pydantic" in modules and not modules & {"rich", "uvloop", "prometheus_client", "sqlite3"}
