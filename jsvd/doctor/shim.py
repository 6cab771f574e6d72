"""Checks the path from qmaster to the daemon: jsv_url, the shim, the socket, trust and the deadlines."""

import contextlib
import os
import pwd
import re
import shlex
import stat
import subprocess
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

from jsvd.daemon.client import DaemonError, ask
from jsvd.doctor.finding import Finding, error, ok, warning
from jsvd.doctor.package import check_packaged_shim
from jsvd.install.files import SHIM_SETTINGS
from jsvd.job.values import engine_number
from jsvd.policy.policy import Policy, SiteCode
from jsvd.policy.schema import job_deadline

_URL = re.compile(r"(?:script:)?(?:([^/@]+)@)?(.*)", re.DOTALL)
# A string in the shim's binary. A program without it is never run: --settings might make it do anything.
_SHIM_MARKER = b"jsvshim_is_restarting"
_SHIM_SIZE = 4 << 20
_JSV_TIMEOUT = 10  # qmaster's default, in seconds


def check_chain(
    configuration: Mapping[str, str],
    admin: str,
    own_shim: Path,
    status: dict[str, Any] | None,
    policy: Policy | None,
) -> Iterator[Finding]:
    """`own_shim` is this installation's shim. It is checked instead if jsv_url names no shim."""
    url = configuration.get("jsv_url", "none")
    user, name = _URL.findall(url)[0]
    shim, admin, fix = Path(name), user or admin, f"With `qconf -mconf`, set: jsv_url {own_shim}"
    if problem := "It is none: qmaster asks no JSV." if url.lower() == "none" else _not_a_shim(shim):
        yield error("jsv_url", problem, fix)
        shim = own_shim
    else:
        yield ok("jsv_url", f"It names the shim, {shim}.")
        yield from check_packaged_shim(shim)
    try:
        passwd = pwd.getpwnam(admin)
    except KeyError:
        yield error("shim", f"The JSV's user {admin} is unknown here.", "Run this on the qmaster host.")
        return
    if os.geteuid() not in (0, passwd.pw_uid):
        text = f"Not checked as {admin}, who runs it for qmaster, but as you."
        yield warning("shim", text, "Run `jsvd doctor` as root.")
        passwd = pwd.getpwuid(os.geteuid())
    settings = yield from _check_shim(shim, passwd)
    if settings:
        if status:
            yield from _check_socket(settings, passwd, admin, status)
        yield from _check_deadlines(settings, configuration, policy)


def _not_a_shim(path: Path) -> str | None:
    try:
        if not stat.S_ISREG(path.stat().st_mode) or not path.is_absolute():
            return f"{path} is not the full path of a file."
        with path.open("rb") as file:
            is_shim = _SHIM_MARKER in file.read(_SHIM_SIZE)
        return None if is_shim else f"It names {path}, which is not jsvshim."
    except OSError as failure:
        return f"It names {path}: {failure.strerror}."


def _check_shim(shim: Path, passwd: pwd.struct_passwd) -> Generator[Finding, None, dict[str, str] | None]:
    user = passwd.pw_name
    identity: dict[str, Any] = {}
    if os.geteuid() == 0:
        groups = os.getgrouplist(user, passwd.pw_gid)
        identity = {"user": passwd.pw_uid, "group": passwd.pw_gid, "extra_groups": groups}
    try:
        # With no environment: qmaster does not have this shell's JSVD_SOCKET.
        done = subprocess.run(
            [shim, "--settings"],
            env={},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=10,
            **identity,
        )
    except (OSError, subprocess.TimeoutExpired) as failure:
        cause = getattr(failure, "strerror", "it hangs")
        advice = _chmod_advice(shim, stat.S_IXOTH) or "Install it again."
        yield error("shim", f"{user} cannot run {shim}: {cause}.", advice)
        return None
    if done.returncode:
        text = f"For {user}, it defers every job: {done.stdout.strip() or f'status {done.returncode}'}"
        yield error("shim", text, "Fix that file; the shim reads it again by itself.")
        return None
    settings = dict(re.findall(r"(?m)^(\w+) = (.*)", done.stdout))
    source = "its defaults" if settings["file"] == "none" else settings["file"]
    yield ok("shim", f"{user} can run {shim}, with {source}.")
    needs = {shim: stat.S_IXOTH, Path(settings["file"]): stat.S_IROTH}
    for path, bit in needs.items():
        if path.is_absolute() and (fix := _chmod_advice(path, bit)):
            yield warning("shim", f"{path} is closed to other users, so `qsub -jsv` fails for them.", fix)
    if settings["on_failure"] == "accept":
        fix = f"Unless you intend that, write on_failure = defer in {source}."
        yield warning("shim", "While the daemon is down, jobs are accepted unchecked.", fix)
    return settings


def _check_socket(
    settings: Mapping[str, str], passwd: pwd.struct_passwd, admin: str, status: dict[str, Any]
) -> Iterator[Finding]:
    socket, user = Path(settings["socket"]), passwd.pw_name
    repoint = f"Write socket = {status['socket']} in {_settings_file(settings)}."
    try:
        with _acting_as(passwd):
            seen = ask(socket, "status", seconds=10)
    except DaemonError as failure:
        cause = str(failure).partition(". ")[0].rpartition(": ")[2]
        fix = _chmod_advice(socket, stat.S_IWOTH) or repoint
        yield error("socket", f"{user} cannot reach the daemon on the shim's socket, {socket}: {cause}.", fix)
    else:
        if (seen["pid"], seen["started_at"]) == (status["pid"], status["started_at"]):
            yield ok("socket", f"{user} reaches the daemon on {socket}.")
        else:
            yield error("socket", f"The shim's socket, {socket}, is that of another daemon.", repoint)
    if pwd.getpwnam(admin).pw_uid in status["trusted_uids"]:
        yield ok("trust", f"The daemon trusts {admin}, who runs the shim for qmaster.")
    else:
        text = f"The daemon does not trust {admin}, so it rejects every other user's job."
        yield error("trust", text, f'Add "{admin}" to trusted_users under [daemon], and reload.')


def _check_deadlines(
    settings: Mapping[str, str], configuration: Mapping[str, str], policy: Policy | None
) -> Iterator[Finding]:
    engine, shim = _jsv_timeout(configuration), int(settings["timeout_ms"]) / 1000
    daemon = job_deadline(shim)
    found, file = [], _settings_file(settings)
    if shim >= engine:
        text = f"The shim waits {shim:g} s, but qmaster gives up on it after jsv_timeout, {engine} s."
        fix = f"Raise jsv_timeout in qmaster_params above {shim:g}, or lower timeout_ms in {file}."
        found.append(error("deadlines", text, fix))
    for rule in policy.rules if policy else ():
        if isinstance(rule.action, SiteCode) and rule.timeout > daemon:
            text = f'Rule "{rule.name}" may take {rule.timeout:g} s, but a whole job has only {daemon:g} s.'
            found.append(warning("deadlines", text, f"Lower its timeout, or raise timeout_ms in {file}."))
    yield from found or [ok("deadlines", f"daemon {daemon:g} s < shim {shim:g} s < jsv_timeout {engine} s.")]


def _jsv_timeout(configuration: Mapping[str, str]) -> int:
    """In seconds. The engine also takes a time such as 0:0:20, and uses its default for a bad value."""
    given = re.search(r"(?i)\bjsv_timeout=([0-9:]+)", configuration.get("qmaster_params", ""))
    with contextlib.suppress(ValueError, OverflowError):
        return (given and int(engine_number(given[1]))) or _JSV_TIMEOUT
    return _JSV_TIMEOUT


def _settings_file(settings: Mapping[str, str]) -> str:
    return str(SHIM_SETTINGS) if settings["file"] == "none" else settings["file"]


def _chmod_advice(path: Path, bit: int) -> str | None:
    """The chmod command that gives other users access to `path`, if permissions deny it."""
    needs = [(parent, stat.S_IXOTH) for end in (path, path.resolve()) for parent in reversed(end.parents)]
    letters = {stat.S_IROTH: "r", stat.S_IWOTH: "w", stat.S_IXOTH: "x"}
    with contextlib.suppress(OSError):
        for checked, needed in (*needs, (path, bit)):
            if not checked.stat().st_mode & needed:
                return f"Give access: chmod a+{letters[needed]} {shlex.quote(str(checked))}"
    return None


@contextlib.contextmanager
def _acting_as(passwd: pwd.struct_passwd) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if os.geteuid() == 0:
            stack.callback(os.setgroups, os.getgroups())
            stack.callback(os.setegid, os.getegid())
            stack.callback(os.seteuid, 0)
            os.initgroups(passwd.pw_name, passwd.pw_gid)
            os.setegid(passwd.pw_gid)
            os.seteuid(passwd.pw_uid)
        yield
