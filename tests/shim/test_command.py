"""The executable: how it builds, and what it says when run by hand."""

import os
import subprocess

import pytest
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager

from tests.rig.common import ROOT
from tests.rig.shim import SOURCES, install_shim


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=30, **options)
    assert done.stderr == ""
    return done


def test_it_builds_without_warnings_against_glibc(scratch):
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-D_FORTIFY_SOURCE=2"]
    assert run("gcc", *flags, "-o", scratch / "jsvshim", *SOURCES).returncode == 0
    assert run(scratch / "jsvshim", "--version").stdout.startswith("jsvshim ")


@pytest.mark.system
def test_it_is_static_and_under_100_kb(scratch):
    executable = install_shim(scratch).read_bytes()
    assert b"libc.so" not in executable
    assert len(executable) < 100_000


def test_version_is_the_package_s_and_comes_with_the_settings(scratch):
    version = ProjectMetadata(str(ROOT), PluginManager()).version
    lines = run(install_shim(scratch), "--version").stdout.splitlines()
    assert lines[:2] == [f"jsvshim {version}", f"file = {scratch}/jsvshim.conf"]


def test_at_a_terminal_it_says_what_it_is(scratch):
    shim = install_shim(scratch, timeout_ms=1234)
    ends = os.openpty()
    done = run(shim, stdin=ends[1])
    for end in ends:
        os.close(end)
    assert done.returncode == 0
    assert "jsv_url" in done.stdout and "timeout_ms = 1234" in done.stdout
    assert done.stdout == run(shim, "--help").stdout


@pytest.mark.parametrize("arguments", [["--socket"], ["--help", "me"]])
def test_other_arguments_are_bad_usage(scratch, arguments):
    done = run(install_shim(scratch), *arguments)
    assert done.returncode == 2
    assert "--settings" in done.stdout
