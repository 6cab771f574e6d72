"""A job as `qstat -j -xml` shows it, turned into the parameters that a server JSV would be sent. No I/O."""

import functools
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from jsvd.job.dialect import Dialect
from jsvd.job.draft import Draft
from jsvd.job.fields import FIELDS
from jsvd.job.params import DATE_FORMAT
from jsvd.job.qsub import QRSH_PORT
from jsvd.job.reserved import ANNOTATION
from jsvd.job.resources import Resources
from jsvd.queued.qstat import unescaped

UNSHOWN_FIELDS = frozenset(
    {
        *("env", "params", "binding", "hold", "hold_arrays", "display", "validation"),
        *("checkpoint_when", "checkpoint_interval"),
    }
)
"""qstat does not show these, or not as the JSV saw them: a hold, for one, may have been lifted since."""
SHOWN_FIELDS = frozenset(FIELDS.keys() - UNSHOWN_FIELDS)

# The bits of JB_type.
_IMMEDIATE, _REMOTE_SHELL, _BINARY, _ARRAY, _NO_SHELL = 0x1, 0x4 | 0x8 | 0x10, 0x40, 0x80, 0x100
_MAIL_BITS = {"a": 0x40000, "b": 0x80000, "e": 0x100000, "n": 0x200000, "s": 0x400000}
_BASE_PRIORITY = 1024
_CACHED_LENGTH = 4000

_TEXTS = {"JB_owner": "USER", "JB_group": "GROUP", "JB_job_name": "N", "JB_account": "A", "JB_project": "P"}
_TEXTS |= {"JB_cwd": "cwd", "JB_checkpoint_name": "ckpt", "JB_pe": "pe_name", "JB_script_file": "CMDNAME"}
_NUMBERS = {"JB_ar": "ar", "JB_jobshare": "js", "JB_ja_task_concurrency": "tc"}
_FLAGS = {"JB_merge_stderr": "j", "JB_notify": "notify", "JB_reserve": "R"}
_TIMES = {"JB_execution_time": "a", "JB_deadline": "dl"}
_TOP_TAG = re.compile(r"<(JB_\w+)>([^<]*)")
_RANGE = re.compile(r"<RN_min>(\d+)</RN_min>\s*<RN_max>(\d+)</RN_max>\s*<RN_step>(\d+)")
_REQUEST = re.compile(
    r"<CE_name>([^<]*)</CE_name>(?:\s*<CE_valtype>[^<]*</CE_valtype>\s*<CE_stringval>([^<]*))?"
)
_VARIABLE = re.compile(r"<VA_variable>([^<]*)</VA_variable>\s*(?:<VA_value>([^<]*))?")
_PATH = re.compile(r"<PN_path>([^<]*)</PN_path>\s*(?:<PN_host>([^<]*))?")
_ADDRESS = re.compile(r"<MR_user>([^<]*)</MR_user>\s*(?:<MR_host>([^<]*))?")
_TASK = re.compile(r"<JAT_status>(\d+)</JAT_status>\s*(?:<JAT_hold>\d+</JAT_hold>\s*)?<JAT_task_number>(\d+)")
_ARGUMENT = re.compile(r"<element>\s*(?:<ST_name>([^<]*))?")


class QueuedJob(NamedTuple):
    job_id: int
    submitted: float
    version: int
    """Rises with each qalter, qhold and qrls, even one that changes nothing."""
    params: dict[str, str]
    slot_ranges: tuple[tuple[int, int], ...]
    """All the ranges of its -pe. `params` has only the first, as for a JSV."""
    interactive: bool
    immediate: bool
    has_par: bool
    predecessors: tuple[str, ...]
    """The ids of the jobs that it still waits for."""
    error: str
    """Why a task is in an error state."""

    @property
    def user(self) -> str:
        return self.params["USER"]

    def draft(self, resources: Resources, dialect: Dialect, params: dict[str, str] | None = None) -> Draft:
        """With `params`, another version of the job."""
        env = {"QRSH_PORT": QRSH_PORT} if self.interactive else {}
        return Draft(params or self.params, env, resources, dialect)


def parse_job(job_id: int, xml: str) -> QueuedJob:
    """Raises ValueError for a job that cannot be read."""
    start, end = xml.find("<JB_env_list>"), xml.rfind("</JB_env_list>")
    if 0 <= start < end:  # most of the text, and none of it is needed
        xml = xml[:start] + xml[end:]
    tags: dict[str, str] = dict(_TOP_TAG.findall(xml))
    try:
        kind, submitted = int(tags["JB_type"]), _moment(tags["JB_submission_time"])
        params = {"VERSION": "1.0", "CONTEXT": "server", "CLIENT": "qmaster", "JOB_ID": str(job_id)}
        params |= _plain_params(tags, kind) | _list_params(tags, xml)
        if kind & _ARRAY:
            first, last, step = _RANGE.findall(_inside(xml, "JB_ja_structure"))[0]
            params |= {"t_min": first, "t_max": last, "t_step": step} if last != "1" else {}
        ranges: tuple[tuple[int, int], ...] = ()
        if "pe_name" in params:
            ranges = tuple((int(a), int(b)) for a, b, _ in _RANGE.findall(_inside(xml, "JB_pe_range")))
            params["pe_min"], params["pe_max"] = map(str, ranges[0])
        if not (params["USER"] and params["GROUP"]):
            raise ValueError("it has no owner")
        version = int(tags["JB_version"])
    except (LookupError, OverflowError, OSError) as error:
        raise ValueError(f"it lacks a part, or has a bad one: {error}") from None
    waited_for = [tag for tag in ("JB_jid_predecessor_list", "JB_ja_ad_predecessor_list") if tag in tags]
    return QueuedJob(
        job_id,
        submitted,
        version,
        params,
        ranges,
        interactive=bool(kind & _REMOTE_SHELL),
        immediate=bool(kind & _IMMEDIATE),
        has_par="<JRS_allocation_rule>" in xml,
        predecessors=tuple(one for tag in waited_for for one in _values(_inside(xml, tag), "JRE_job_number")),
        error=unescaped("".join(_values(xml, "QIM_message")[:1])) if "JB_ja_tasks" in tags else "",
    )


def started_tasks(xml: str) -> set[int]:
    """A task that waits has the status 0, or is not listed."""
    return {int(number) for status, number in _TASK.findall(xml) if int(status)}


def _plain_params(tags: dict[str, str], kind: int) -> dict[str, str]:
    params = {name: unescaped(tags[tag]) for tag, name in _TEXTS.items() if tag in tags}
    params |= {name: tags[tag] for tag, name in _NUMBERS.items() if int(tags.get(tag, 0))}
    params |= {name: "y" for tag, name in _FLAGS.items() if tags.get(tag) == "true"}
    for tag, name in _TIMES.items():
        if tags.get(tag, "0") != "0":
            params[name] = time.strftime(DATE_FORMAT, time.localtime(_moment(tags[tag])))
    params.setdefault("CMDNAME", "NONE")
    if priority := int(tags["JB_priority"]) - _BASE_PRIORITY:
        params["p"] = str(priority)
    if mail := int(tags.get("JB_mail_options", 0)):
        params["m"] = "".join(letter for letter, bit in _MAIL_BITS.items() if mail & bit)
    if rerun := int(tags.get("JB_restart", 0)):
        params["r"] = "y" if rerun == 1 else "n"
    if kind & _BINARY:
        params["b"] = "y"
    if kind & _NO_SHELL:
        params["shell"] = "n"
    return params


def _moment(text: str) -> float:
    """Seconds, microseconds or a time in UTC, as the engines and their versions differ."""
    if not text.isdecimal():
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    return int(text) / (1e6 if len(text) > 12 else 1)


def _inside(xml: str, tag: str) -> str:
    start = xml.find(f"<{tag}>")
    return "" if start < 0 else xml[start : xml.index(f"</{tag}>", start)]


def _values(xml: str, tag: str) -> list[str]:
    return re.findall(f"<{tag}>([^<]*)", xml)


def _requests(xml: str) -> str:
    return ",".join(f"{name}={value}" for name, value in _REQUEST.findall(xml))


def _queues(xml: str) -> str:
    return ",".join(_values(xml, "QR_name"))


def _job_names(xml: str) -> str:
    return ",".join(_values(xml, "JRE_job_name"))


def _paths(xml: str) -> str:
    return ",".join(f"{host}:{path}" if host else path for path, host in _PATH.findall(xml))


def _addresses(xml: str) -> str:
    return ",".join(f"{user}@{host}" if host else user for user, host in _ADDRESS.findall(xml))


def _context(xml: str) -> str:
    pairs = (pair for pair in _VARIABLE.findall(xml) if pair[0] != ANNOTATION)
    return ",".join(f"{name}={value}" if value else name for name, value in pairs)


_LISTS: dict[str, tuple[str, Callable[[str], str]]] = {
    "JB_hard_resource_list": ("l_hard", _requests),
    "JB_soft_resource_list": ("l_soft", _requests),
    "JB_hard_queue_list": ("q_hard", _queues),
    "JB_soft_queue_list": ("q_soft", _queues),
    "JB_master_hard_queue_list": ("masterq", _queues),
    "JB_jid_request_list": ("hold_jid", _job_names),
    "JB_stdin_path_list": ("i", _paths),
    "JB_stdout_path_list": ("o", _paths),
    "JB_stderr_path_list": ("e", _paths),
    "JB_shell_list": ("S", _paths),
    "JB_mail_list": ("M", _addresses),
    "JB_context": ("ac", _context),
}
# Open Cluster Scheduler has its requests in these lists instead, once for each JRS_scope.
_SCOPED_LISTS: dict[str, tuple[tuple[str, str, str], Callable[[str], str]]] = {
    "JRS_hard_resource_list": (("l_hard", "master_l_hard", "slave_l_hard"), _requests),
    "JRS_soft_resource_list": (("l_soft", "master_l_soft", "slave_l_soft"), _requests),
    "JRS_hard_queue_list": (("q_hard", "masterq", "slave_q_hard"), _queues),
    "JRS_soft_queue_list": (("q_soft", "master_q_soft", "slave_q_soft"), _queues),
}


def _list_params(tags: dict[str, str], xml: str) -> dict[str, str]:
    params: dict[str, str] = {}
    for tag in (*_LISTS, "JB_request_set_list"):
        if tag in tags:
            text = _inside(xml, tag)
            params |= (_cached_list if len(text) < _CACHED_LENGTH else _read_list)(tag, text)
    args = _ARGUMENT.findall(_inside(xml, "JB_job_args")) if "JB_job_args" in tags else []
    params["CMDARGS"] = str(len(args))
    for index, arg in enumerate(args):
        params[f"CMDARG{index}"] = unescaped(arg) or "(null)"
    return params


def _read_list(tag: str, xml: str) -> dict[str, str]:
    if tag in _LISTS:
        name, read = _LISTS[tag]
        texts = {name: read(xml)}
    else:
        texts = {
            names[int(scope[: scope.index("<")])]: read(_inside(scope, inner))
            for scope in xml.split("<JRS_scope>")[1:]
            for inner, (names, read) in _SCOPED_LISTS.items()
        }
    return {name: unescaped(text) for name, text in texts.items() if text}


_cached_list = functools.lru_cache(2048)(_read_list)
