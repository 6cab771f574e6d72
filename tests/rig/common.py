"""Small tools that every rig needs."""

import contextlib
import os
import pwd
import random
import shutil
import socket
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@contextlib.contextmanager
def open_directory():
    """A scratch directory that every user can enter, with a path short enough for a Unix socket."""
    path = Path(tempfile.mkdtemp(prefix="jsvd-", dir="/tmp"))
    path.chmod(0o755)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def free_port(count=1):
    """The first of `count` free loopback ports in a row, below the kernel's ephemeral range."""
    while True:
        first = random.SystemRandom().randrange(12000, 32000)
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


def wait_for(probe, what="the condition", seconds=30):
    """Poll until `probe()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return value


def as_user(user):
    """Arguments for subprocess that run a command as `user` (None: unchanged)."""
    if user is None:
        return {}
    entry = pwd.getpwnam(user)
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": os.getgrouplist(user, entry.pw_gid)}


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def descendants(pid):
    """The ids of all processes below `pid`, parents first."""
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def pin(pid, cpus):
    """Confine a process to these CPUs, with its threads and all processes below it."""
    for one in (pid, *descendants(pid)):
        for thread in Path(f"/proc/{one}/task").glob("*"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cpus)
