"""A stored revision's code runs only for the user who could have written it."""

import os
import pwd
import socket
from pathlib import Path

import pytest

from jsvd.protocol.frames import VERSION, frame
from jsvd.revisions.entry import pack_files
from tests.history.tools import accounting_line, run

pytestmark = pytest.mark.system

NOBODY = pwd.getpwnam("nobody").pw_uid
POLICIES = {
    "the rule site": '[[rule]]\nname = "site"\nuse = "site.py:f"',
    "the rule old": '[[rule]]\nname = "old"\nuse = "jsv"\nwith.command = "old.sh"',
    "the lookup who": '[lookup.who]\ncommand = "old.sh"\nformat = "lines"\n[[rule]]\naccept = true',
}


def with_revision(scratch, policy, uid, *command):
    """As under systemd, root listens and the daemon's user answers. Also gives whether the code ran."""
    ran, script = scratch / "ran", scratch / "old.sh"
    script.write_text(f"#!/bin/sh\ntouch {ran}\n")
    script.chmod(0o755)
    (scratch / "a").write_text(accounting_line())
    (scratch / "new.toml").write_text("[[rule]]\naccept = true")
    python = f"open({str(ran)!r}, 'w').close()\ndef f(job, rule): pass\n"
    files = {scratch / "p.toml": policy, scratch / "site.py": python, script: script.read_text()}
    packed = pack_files({Path(path): text.encode() for path, text in files.items()})
    page = {"error": None, "entry": {"revision": "abcd", "number": 1}, "part": packed, "size": len(packed)}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(scratch / "s"))
        listener.listen()
        listener.settimeout(60)
        if not (pid := os.fork()):
            try:
                os.setuid(uid)
                connection, _ = listener.accept()
                connection.recv(4096)
                connection.sendall(frame([VERSION, True, page]))
            finally:
                os._exit(0)
    done = run(*command, "--accounting", scratch / "a", "--socket", scratch / "s")
    os.waitpid(pid, 0)
    return done, ran.exists()


@pytest.mark.parametrize("code", POLICIES)
@pytest.mark.parametrize("command", ["replay -c abcd", "compare abcd new.toml"])
def test_code_from_another_users_store_is_refused_before_it_runs(scratch, monkeypatch, code, command):
    monkeypatch.chdir(scratch)
    done, ran = with_revision(scratch, POLICIES[code], NOBODY, *command.split())
    assert (done.exit_code, ran) == (2, False)
    assert f"({code})" in done.stderr and "sudo -u nobody" in done.stderr


def test_code_from_ones_own_store_runs(scratch):
    done, ran = with_revision(scratch, POLICIES["the rule site"], 0, "replay", "-c", "abcd")
    assert (done.exit_code, ran) == (0, True)


def test_a_revision_with_no_code_is_replayed_for_anyone(scratch):
    done, _ = with_revision(scratch, '[[rule]]\nreject = "No."', NOBODY, "replay", "-c", "abcd")
    assert done.exit_code == 0 and "1 job of 1 user would be treated differently" in done.stdout
