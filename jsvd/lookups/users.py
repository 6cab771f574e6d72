"""Asks the system who a user is. It may block on a directory server, so the daemon calls it from a thread."""

import contextlib
import ctypes
import grp
import os
import pwd
from typing import NamedTuple


class SystemUser(NamedTuple):
    name: str
    groups: tuple[str, ...]  # the primary first


def find_user(user: str | int) -> SystemUser | None:
    """Look up a user by name or uid. None if the user or the groups cannot be found."""
    try:
        entry = pwd.getpwuid(user) if isinstance(user, int) else pwd.getpwnam(user)
    except (KeyError, ValueError):
        return None
    # os.getgrouplist holds the interpreter's lock while it waits; a call through ctypes does not.
    getgrouplist, count = ctypes.CDLL(None).getgrouplist, ctypes.c_int(64)
    name, primary = os.fsencode(entry.pw_name), ctypes.c_uint(entry.pw_gid)
    for _ in range(3):  # a call with too little room says how much it needs
        ids = (ctypes.c_uint * count.value)()
        if getgrouplist(name, primary, ids, ctypes.byref(count)) >= 0:
            gids = dict.fromkeys([entry.pw_gid, *ids[: count.value]])
            return SystemUser(entry.pw_name, tuple(map(_group_name, gids)))
    return None


def _group_name(gid: int) -> str:
    with contextlib.suppress(KeyError):
        return grp.getgrgid(gid).gr_name
    return str(gid)
