"""What qmaster does to a job before its JSV sees it: what it refuses, fills in and rewrites.

Only what holds on every cluster is refused here. Whether a queue, a project or a resource exists is not.
"""

import contextlib
import functools
import math
import re
from collections.abc import Mapping

from jsvd.job.binding import BINDING_PARAMS
from jsvd.job.dialect import SCOPED, Dialect
from jsvd.job.params import JOB_NAME, LABEL
from jsvd.job.qsub_dialect import QsubDialect
from jsvd.job.resources import NAME, Resources
from jsvd.job.values import engine_number

JOB_ID = "1"  # stands in for the number that qmaster would give
REQUEST_LISTS = ("l_hard", "l_soft", "master_l_hard", "slave_l_hard")
# In the order in which Open Cluster Scheduler 9.1 and later send them.
NO_BINDING = {"bamount": "0", "btype": "slot", "bunit": "C", "bstrategy": "packed", "bstart": "NONE"}
NO_BINDING |= {"bstop": "NONE", "binstance": "set", "bfilter": "NONE", "bsort": "NONE"}
_HEAD = ("VERSION", "CONTEXT", "CLIENT", "USER", "GROUP", "JOB_ID", "CMDNAME", "CMDARGS", "CMDARG")
_NUMBERED = ("CMDARG", "binding_exp_")
_SCOPED_SOFT = ("master_l_soft", "slave_l_soft", "master_q_soft", "slave_q_soft")
_ALLOCATION = re.compile(r"\$(pe_slots|fill_up|round_robin)|[0-9]+")
_NOT_PLAIN = re.compile("[^\0-\x1f!-~]")


@functools.cache
def _ranks(qsub: QsubDialect) -> dict[str, int]:
    binding = [*NO_BINDING, *BINDING_PARAMS, "binding_exp_"]
    names = [*_HEAD, *qsub.order.replace("binding", " ".join(binding)).split()]
    return {name: rank for rank, name in enumerate(names)}


def in_engine_order(params: Mapping[str, str], dialect: Dialect) -> dict[str, str]:
    """The parameters that the engine tells a JSV of, in its order."""
    ranks, rank_of = _ranks(dialect.qsub), {}
    for name in params:
        if name in ranks:
            rank_of[name] = ranks[name]
        elif name.startswith(_NUMBERED):  # these keep the order that they have
            rank_of[name] = ranks[next(filter(name.startswith, _NUMBERED))]
    return {name: params[name] for name in sorted(rank_of, key=rank_of.__getitem__)}


def at_qmaster(params: Mapping[str, str], resources: Resources, dialect: Dialect) -> dict[str, str]:
    """A client's job as the server JSV gets it."""
    job = {
        "JOB_ID": JOB_ID,
        **params,
        "CONTEXT": "server",
        "CLIENT": "qmaster",
        "A": params.get("A") or "sge",
    }
    for param in REQUEST_LISTS:
        if param in job:
            job[param] = _in_full(job[param], resources, dialect.qsub, "w" in job)
    for name, value in job.items():
        if not value and name[:6] == "CMDARG":
            job[name] = "(null)"
    if job.get("bamount") == "0":
        job |= NO_BINDING
    return job


def _in_full(text: str, resources: Resources, qsub: QsubDialect, verified: bool) -> str:
    """Of a name and its shortcut the later one stays, in its own place."""
    requests: dict[str, str] = {}
    for name, (request, value) in _each_request(text, resources):
        typed, _, rest = request.partition("=")
        if resources.types.get(name) == "time" and qsub.times_in_seconds:
            with contextlib.suppress(ValueError):
                rest = f"{seconds:.0f}" if math.isfinite(seconds := engine_number(value)) else rest
        requests.pop(name, None)
        requests[name] = f"{typed if typed[:1] == '{' else name}={rest}"
    return ",".join(
        map(requests.__getitem__, sorted(requests) if verified and qsub.sorts_to_verify else requests)
    )


def _each_request(text: str, resources: Resources) -> list[tuple[str, tuple[str, str]]]:
    if "(" in text or "[" in text:  # a comma may stand within brackets
        return list(resources.split(text).items())
    requests = resources.split(text)
    if len(requests) == text.count(",") + 1:  # no resource is named twice
        return list(requests.items())
    return [item for piece in text.split(",") for item in resources.split(piece).items()]


def refusal(params: Mapping[str, str], is_array: bool, resources: Resources, dialect: Dialect) -> str | None:
    """Why qmaster would refuse a client's job, if it would."""
    for param in filter(params.get, REQUEST_LISTS):
        for name, (request, value) in _each_request(params[param], resources):
            if problem := _bad_request(name, request, value, resources, dialect):
                return problem
    for param, form, what in (("N", JOB_NAME, "job's name"), ("A", LABEL, "account")):
        if (value := params.get(param, "")) or param == "N":
            plain = value if dialect.qsub.names_are_plain else _NOT_PLAIN.sub("_", value)
            if not re.fullmatch(form.pattern, plain):
                return f"{value[:80]!r} cannot be the {what}: give -{param} {form.meaning}."
    for param in ("tc", "hold_jid_ad"):
        if param in params and not is_array:
            return f"-{param} is only for an array: add -t."
    if "ckpt" in params and params.get("c_occasion") == "n":
        return "-c n cannot be given with -ckpt."
    if "ckpt" not in params and ("c_interval" in params or params.get("c_occasion", "n") != "n"):
        return "-c is only for a job with -ckpt."
    if dialect.has_par and not _ALLOCATION.fullmatch(params.get("par", "1")):
        return "-par takes a number, $pe_slots, $fill_up or $round_robin."
    return _bad_scopes(params, resources, dialect)


def _bad_request(name: str, request: str, value: str, resources: Resources, dialect: Dialect) -> str | None:
    kind = resources.types.get(name)
    if kind is None and not NAME.fullmatch(name):
        return f"-l: {name[:80]!r} is not a resource. A comma or a space begins the next request."
    if name == "slots":
        return "-l slots cannot be requested: use -pe."
    if not value:
        return f"-l {name[:80]} needs a value after the =."
    if kind in (None, "string"):
        return None
    if dialect.family:  # these have no selections, such as gpu=1(gpu0)
        value = request.partition("=")[2] or value
    try:
        resources.read(
            name, value.removeprefix("-").lower().replace("nan", "0") if _is_negative_or_nan(value) else value
        )
    except ValueError as error:
        return str(error)
    if value[-1] in "Tt" and dialect.family and not dialect.takes_terabytes:
        return f"-l {name}={value[:80]} cannot be read: this engine has no unit {value[-1]}, so give it in G."
    return None


def _is_negative_or_nan(value: str) -> bool:
    """The engine takes these, and jsvd rejects the job once a rule reads them."""
    return value[0] == "-" or value.lower() == "nan"


def _bad_scopes(params: Mapping[str, str], resources: Resources, dialect: Dialect) -> str | None:
    if not params.keys().isdisjoint(_SCOPED_SOFT):
        return "-soft requests cannot be made for only the master or the slave tasks."
    if params.keys().isdisjoint(SCOPED):
        return None
    if "pe_name" not in params:
        return "-masterq and requests under -scope master or slave are only for a parallel job: add -pe."
    if dialect.scopes and "q_hard" in params and ("masterq" in params or "slave_q_hard" in params):
        return "-q is given both for the whole job and under -scope master or slave: leave one out."
    whole = resources.split(params.get("l_hard", ""))
    for param in ("master_l_hard", "slave_l_hard"):
        for name in resources.split(params.get(param, "")):
            if name in whole:
                return f"-l {name} is given both for the whole job and under -scope: leave one out."
    return None
