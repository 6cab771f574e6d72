"""The users, groups and host names that simulated clusters need.

Test runs at the same time share them: the first adds what is missing, and the last removes what was added.
"""

import contextlib
import fcntl
import grp
import pwd
import subprocess
from pathlib import Path

USERS = {
    "fzann": "fzphys",
    "fzbob": "fzchem",
    "fzcat": "fzstud",
    "fzdan": "fzchem",
    "fzeve": "fzphys",
    "fzgus": "fzext",
}
"""Each user's primary group."""
SECONDARY = {"fzdan": "fzphys"}
HOSTS = ("fzb1", "fzb2", "fzg1", "fzg2", "fzn1", "fzn2", "fzn3", "fzn4", "fzx1", "fzx2", "fzx3", "fzx4")

_TAG = "# jsvd-simulated-host"
_NAMES = Path("/etc/hosts")
_ADDED = Path("/tmp/jsvd-test-accounts.added")


@contextlib.contextmanager
def _changing():
    with open("/tmp/jsvd-test-accounts.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def accounts():
    with open("/tmp/jsvd-test-accounts.users", "a") as users:
        try:
            with _changing():
                fcntl.flock(users, fcntl.LOCK_SH)
                _add()
            yield
        finally:
            with _changing():
                fcntl.flock(users, fcntl.LOCK_UN)
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove()
                    fcntl.flock(users, fcntl.LOCK_UN)


@contextlib.contextmanager
def passing_host(name):
    """A host name that resolves only inside the block."""
    line = f"127.0.1.99 {name} {_TAG}\n"
    with _changing(), _NAMES.open("a") as names:
        names.write(line)
    try:
        yield
    finally:
        with _changing():
            _NAMES.write_text(_NAMES.read_text().replace(line, ""))


def _add():
    def create(undo, *argv):
        subprocess.run([f"/usr/sbin/{argv[0]}", *argv[1:]], check=True)
        with _ADDED.open("a") as added:
            added.write(f"{undo} {argv[-1]}\n")

    for group in sorted(set(USERS.values()) - {entry.gr_name for entry in grp.getgrall()}):
        create("groupdel", "groupadd", group)
    for user in sorted(USERS.keys() - {entry.pw_name for entry in pwd.getpwall()}):
        more = ["-G", SECONDARY[user]] if user in SECONDARY else []
        create("userdel", "useradd", "-M", "-d", "/tmp", "-s", "/bin/sh", "-g", USERS[user], *more, user)
    known = _NAMES.read_text()
    missing = [
        f"127.0.1.{n} {host} {_TAG}\n" for n, host in enumerate(HOSTS, 101) if host not in known.split()
    ]
    if missing:
        with _NAMES.open("a") as names:
            names.write("\n" * (not known.endswith("\n")) + "".join(missing))


def _remove():
    if _ADDED.exists():
        for line in reversed(_ADDED.read_text().splitlines()):
            program, name = line.split()
            subprocess.run([f"/usr/sbin/{program}", name], capture_output=True)
        _ADDED.unlink()
    lines = _NAMES.read_text().splitlines(keepends=True)
    _NAMES.write_text("".join(line for line in lines if _TAG not in line))
