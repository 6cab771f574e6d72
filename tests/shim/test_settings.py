import os
import subprocess

import pytest

from tests.rig.common import as_user, wait_for
from tests.rig.shim import install_shim
from tests.shim.pipes import CLIENT_JOB, driving

CLEAN = "socket = /run/a b#1.sock\non_failure = accept\ntimeout_ms = 1500\nhandshake = plain\n"
VALUES = dict(line.split(" = ") for line in CLEAN.splitlines())


def ask(shim, **options):
    done = subprocess.run([shim, "--settings"], capture_output=True, text=True, timeout=30, **options)
    assert done.stderr == ""
    return done


def settings(shim, **options):
    done = ask(shim, **options)
    assert done.returncode == 0, done.stdout
    return dict(line.split(" = ") for line in done.stdout.splitlines())


def mistake(shim, **options):
    done = ask(shim, **options)
    assert done.returncode == 2
    return done.stdout


@pytest.fixture
def shim(scratch):
    return install_shim(scratch)


@pytest.fixture
def conf(shim):
    return shim.with_suffix(".conf")


def test_an_empty_file_gives_the_defaults(shim, conf):
    assert settings(shim) == {
        "file": str(conf),
        "socket": "/run/jsvd/jsvd.sock",
        "on_failure": "defer",
        "timeout_ms": "3000",
        "handshake": "lockstep",
    }


def test_without_a_file_beside_it_the_one_in_etc_counts_if_there_is_one(shim, conf):
    conf.unlink()
    shared = "/etc/jsvd/jsvshim.conf"
    assert settings(shim)["file"] == (shared if os.path.exists(shared) else "none")


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "no spaces": CLEAN.replace(" = ", "="),
    "tabs and indents": "  " + CLEAN.replace(" = ", "\t=\t").replace("\n", " \n\n\t"),
    "no-break spaces": CLEAN.replace(" = ", "\xa0=\xa0").replace("\n", "\xa0\n"),
    "comments": "# größe = 1\n; old\n" + CLEAN.replace("\n", " # it's so\n"),
    "double quotes": CLEAN.replace("= ", '= "').replace("\n", '" # "why"\n'),
    "single quotes": CLEAN.replace("= ", "= '").replace("\n", "'\n"),
    "capitals": CLEAN.replace("on_failure = accept", "ON_FAILURE = Accept"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(shim, conf, form):
    conf.write_bytes(SAVED[form].encode())
    assert settings(shim) == VALUES | {"file": str(conf)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\r\n# x\r\ntimeout = 5\r\n", "line 3: unknown key 'timeout'; the keys are socket,"),
        (b"on_failure accept\n", "line 1: write 'key = value'"),
        (b"on_failure = allow\n", "on_failure is defer or accept, not 'allow'"),
        (b"on_failure =\n", "on_failure is defer or accept, not ''"),
        (b"handshake = \x1b[2J\n", "handshake is lockstep or plain, not '?[2J'"),
        (b"timeout_ms = 3s\n", "a number of milliseconds"),
        (b"timeout_ms = 3,000\n", "a number of milliseconds"),
        (b"timeout_ms = 0\n", "a number of milliseconds"),
        (b"timeout_ms = -1\n", "a number of milliseconds"),
        (b"timeout_ms = 4294970296\n", "a number of milliseconds"),
        (b"timeout_ms = 4501\n", "line 1: timeout_ms is at most 4500"),
        (b"timeout_ms = 60001\nhandshake = plain\n", "line 1: timeout_ms is at most 60000"),
        (b"socket = jsvd.sock\n", "an absolute path"),
        (b"socket = /" + b"x" * 107, "at most 107 bytes"),
        (b'socket = "/run/x\n', "one pair of quotes"),
        (b'socket = "/run"/x\n', "one pair of quotes"),
        (b"socket = /a\nsocket = /b\n", "line 2: socket is already set on line 1"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        pytest.param(b"#" * 70_000, "over 64 KiB", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_place(shim, conf, content, message):
    conf.write_bytes(content)
    said = mistake(shim)
    assert said.startswith(str(conf))
    assert message in said


@pytest.mark.system
def test_a_file_that_cannot_be_read_is_a_mistake(shim, conf):
    conf.chmod(0o600)
    assert "Permission denied" in mistake(shim, **as_user("nobody"))
    conf.unlink()
    conf.symlink_to("missing")
    assert "No such file" in mistake(shim)
    conf.unlink()
    conf.mkdir()
    assert "Is a directory" in mistake(shim)


def test_the_file_goes_by_the_path_it_was_started_as(shim, scratch):
    (scratch / "other").symlink_to(shim)
    (scratch / "other.conf").write_text("timeout_ms = 7\n")
    assert settings(scratch / "other")["timeout_ms"] == "7"
    assert settings("other", env={"PATH": str(scratch)})["file"] == f"{scratch}/other.conf"


def test_the_environment_overrides_the_socket(scratch, daemon):
    shim = install_shim(scratch, socket="/nowhere", handshake="plain")
    with driving(shim, env={"JSVD_SOCKET": str(daemon.path)}) as pipes:
        assert pipes.verify() == [b"RESULT STATE ACCEPT"]
    assert settings(shim, env={"JSVD_SOCKET": ""})["socket"] == "/nowhere"
    assert "JSVD_SOCKET" in mistake(shim, env={"JSVD_SOCKET": "/" + "x" * 107})


def test_a_mistake_defers_every_job_until_it_is_fixed(start, daemon, scratch):
    pipes = start(on_failure="accept", timeout_ms="100%s\x1b")
    log, result = pipes.verify()
    assert log.startswith(b"LOG ERROR jsvshim: ") and b"jsvshim.conf, line 4" in log
    assert result.startswith(b"RESULT STATE REJECT_WAIT ") and b"not '100?s?'" in result
    assert pipes.verify(CLIENT_JOB) == [result]
    (scratch / "jsvshim.conf").write_text(f"socket = {daemon.path}\n")
    assert pipes.verify() == [b"RESULT STATE ACCEPT"]


def test_a_running_shim_follows_a_changed_file(start, scratch):
    pipes = start()
    assert b"REJECT_WAIT" in pipes.verify()[-1]
    with (scratch / "jsvshim.conf").open("a") as conf:
        conf.write("on_failure = accept\n")
    wait_for(lambda: pipes.verify()[-1] == b"RESULT STATE ACCEPT")
