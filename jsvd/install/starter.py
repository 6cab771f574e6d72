"""The policy that `jsvd init` writes."""

import json
from collections.abc import Mapping
from pathlib import Path

from jsvd.cluster.cell import Cell, ClusterError
from jsvd.cluster.model import Complex
from jsvd.cluster.read import read_complexes, read_configuration, read_engine
from jsvd.install.files import InstallError, admin_user
from jsvd.job.resources import NAME, STOCK, Resources
from jsvd.protocol.frames import DEFAULT_SOCKET

_POLICY = """\
# The submission policy of this cluster. Rules run from the top, and each sees the edits before it.
#
#   jsvd lint                          find its mistakes
#   jsvd check -- -l h_rt=9:0:0 a.sh   try one job
#   jsvd reload                        make the daemon use it

version = 1

# In audit mode every job is accepted unchanged, and `jsvd log` shows what the rules would have done.
# When you agree with that, write "enforce".
mode = "audit"

[daemon]
# The user as whom qmaster runs the shim. It may send any user's jobs, reload and drain.
trusted_users = [{admin}]
# The engine and its version: "soge", "ocs-9.0", "ocs-9.1", "ocs-9.2", "univa", or "auto" for replies that
# are safe on all. Change it when you upgrade the engine: `jsvd doctor` checks it.
engine = "{engine}"
# Say in each job's context what the rules did to it, so that `qstat -j` shows it to the submitter.
annotate = true
{socket}# Prometheus scrapes here. ":9842" opens it to other hosts.
# metrics = "127.0.0.1:9842"

[resources]
# What `qconf -sc` has beyond Grid Engine's stock complexes. A rule reads one as l.NAME.
{resources}
# The rules below are examples: change them to suit your cluster.

# [[rule]]
# name = "admins"
# when = "'hpcadmin' in groups"
# accept = true                     # skip the rules below

[[rule]]
name = "default-runtime"
default.l.h_rt = "1:00:00"          # only where the job has none

[[rule]]
name = "week-at-most"
when = "l.h_rt > '168:00:00'"
reject = "A job may run for 168 hours at most; you asked for h_rt={{l.h_rt}}."

[[rule]]
name = "threads"
when = "slots == max_slots"         # not for a range such as -pe smp 4-8
default.env.OMP_NUM_THREADS = "{{slots}}"

# [[rule]]
# name = "can-run"                  # reject a job that no queue could ever run, saying why
# use = "can-run"
# with.narrow_queues = true         # keep a parallel job off queues where a quota would starve it

# [usage]                           # follow the cell's accounting file, for right-size and qwhy --usage
#
# [[rule]]
# name = "advice"                   # tell users whose similar jobs used far less than they ask for
# use = "right-size"
"""


def starter_policy(complexes: Mapping[str, Complex], engine: str | None, admin: str, socket: Path) -> str:
    lines = [declaration(complex_) for complex_ in complexes.values() if not agrees(complex_, STOCK)]
    return _POLICY.format(
        admin=_quoted(admin),
        engine=engine or "auto",
        socket=f"socket = {_quoted(str(socket))}\n" * (str(socket) != DEFAULT_SOCKET),
        resources="".join(f"{line}\n" for line in lines or ['# gpu = "int"']),
    )


def starter_for_cell(cell: Cell, socket: Path) -> tuple[str, str]:
    """The starter policy for this cell, and the cell's current jsv_url. Raises InstallError."""
    try:
        text = starter_policy(read_complexes(cell), read_engine(cell), admin_user(cell), socket)
        return text, read_configuration(cell).get("jsv_url", "")
    except ClusterError as error:
        advice = "Source the cell's settings.sh and try again, or do without it: jsvd init --no-cluster"
        raise InstallError(f"Nothing was written: {error}.\n{advice}") from None


def type_of(complex_: Complex) -> str:
    """The policy's name for a complex's type."""
    kind = complex_.type.lower().replace("rsmap", "int")
    return kind if kind in ("int", "double", "memory", "time", "bool") else "string"


def agrees(complex_: Complex, resources: Resources) -> bool:
    """Whether a policy with these resources reads a request for this complex as the cluster does."""
    full_name = resources.shortcuts.get(complex_.shortcut, complex_.shortcut)
    return resources.types.get(complex_.name) == type_of(complex_) and full_name == complex_.name


def declaration(complex_: Complex) -> str:
    """The complex's line under [resources]."""
    if not NAME.fullmatch(complex_.name):
        return f"# {_quoted(complex_.name)} is not a name that a policy can use."
    key = _quoted(complex_.name) if set(complex_.name) & set(".+") else complex_.name
    if complex_.shortcut == complex_.name:
        return f'{key} = "{type_of(complex_)}"'
    return f'{key} = {{ type = "{type_of(complex_)}", shortcut = {_quoted(complex_.shortcut)} }}'


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
