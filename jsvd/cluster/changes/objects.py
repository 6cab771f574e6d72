"""Applies a file with one `key value` on each line: a queue, PE, host, host group or userset."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from jsvd.cluster import parse, read
from jsvd.cluster.cell import Cell
from jsvd.cluster.changes.qconf_file import Line, QconfFile
from jsvd.cluster.changes.values import BadValue, ValueChecker, existing_name, object_name, one_of
from jsvd.cluster.model import LIMITS
from jsvd.cluster.parse import Record
from jsvd.job.text import suggest

_Checks = dict[str, Callable[[str], str]]
"""By key. Each returns the value as qconf would show it. A key with no check takes any text."""

_REPORTED = ("load_values", "processors")
"""`qconf -se` shows these, and `qconf -Me` refuses them."""
_PE_KEYS = (
    *("pe_name", "slots", "user_lists", "xuser_lists", "start_proc_args", "stop_proc_args"),
    *("allocation_rule", "control_slaves", "job_is_first_task", "urgency_slots", "accounting_summary"),
)
_PE_FLAGS = ("ign_sreq_on_mhost", "master_forks_slaves", "daemon_forks_slaves")
_START_MODES = ("unix_behavior", "posix_compliant", "script_from_stdin", "NONE")


class ObjectType(NamedTuple):
    """`checks` takes the object's name, and `keys` gives those that the engine wants, the name's first."""

    noun: str
    table: str
    keys: Callable[[ValueChecker], Collection[str]]
    checks: Callable[[ValueChecker, str], _Checks]


def apply(file: QconfFile, checker: ValueChecker, kind: ObjectType) -> list[str]:
    keys, table = list(kind.keys(checker)), checker.records[kind.table]
    lines = _by_key(file, kind.noun, keys)
    checks = kind.checks(checker, lines[keys[0]].value)
    record: Record = {}
    for key, line in lines.items():
        try:
            record[key] = checks.get(key, str)(line.value)
        except BadValue as error:
            raise line.error(f"{key}: {error}") from None
    name = record[keys[0]]
    if kind.table == "host_groups" and name == checker.dialect.group_of_all_hosts:
        raise lines[keys[0]].error(f"qmaster keeps {name} itself. Add an execution host instead.")
    if kind.table == "usersets":
        _check_department(checker, record, lines)
    before = table.get(name)
    table[name] = record | {
        key: before[key] for key in _REPORTED if kind.table == "hosts" and key in (before or ())
    }
    added = _add_hosts_of_queues(checker) if kind.table in ("queues", "host_groups") else []
    if everyone := checker.records["host_groups"].get(checker.dialect.group_of_all_hosts or ""):
        everyone["hostlist"] = " ".join(sorted(checker.records["hosts"].keys() - {"global"})) or "NONE"
    done = f"{'adds' if before is None else 'replaces'} the {kind.noun} {name}."
    return [done, *(f"adds the host {host}, with no settings." for host in added)]


def _by_key(file: QconfFile, noun: str, keys: list[str]) -> dict[str, Line]:
    lines: dict[str, Line] = {}
    for line in file.lines:
        if line.key not in keys:
            hint = " Delete the line." if line.key in _REPORTED else suggest(line.key, keys)
            raise line.error(f"qconf takes no {line.key} in a {noun}.{hint}")
        if first := lines.get(line.key):
            raise line.error(f"{line.key} is already on line {first.number}. A file holds one {noun}.")
        if not line.value:
            raise line.error(f"{line.key} has no value. For an empty list, write NONE.")
        lines[line.key] = line
    if missing := [key for key in keys if key not in lines]:
        raise file.lines[-1].error(f"the {noun} ends without {', '.join(missing)}. qconf needs every key.")
    return lines


def _access(checker: ValueChecker) -> _Checks:
    usersets = partial(checker.known, table="usersets", noun="userset")
    projects = partial(checker.known, table="projects", noun="project")
    return {"user_lists": usersets, "xuser_lists": usersets, "projects": projects, "xprojects": projects}


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise BadValue(f"{text!r} is not {expected}.")
        return text

    return check


def _words(*words: str) -> Callable[[str], str]:
    return lambda text: " ".join(one_of(word, *words) for word in parse.names(text)) or "NONE"


def _queue(checker: ValueChecker, name: str) -> _Checks:
    def amount(kind: str, text: str) -> str:
        checker.number(text, kind)
        return text

    def in_cell(read_names: Callable[[Cell], list[str]], noun: str, text: str) -> str:
        for item in parse.names(text):
            existing_name(item, read_names(checker.cell), noun)
        return text

    def subordinates(text: str) -> str:
        for item in parse.names(re.sub(r"^slots=[0-9]+\((.*)\)$", r"\1", text)):
            if (other := re.split("[=:]", item)[0]) == name:
                raise BadValue("a queue cannot be its own subordinate.")
            existing_name(other, checker.records["queues"], "queue")
        return text

    times = (
        "suspend_interval",
        "min_cpu_interval",
        "notify",
        *(k for k in LIMITS if k.endswith(("rt", "cpu"))),
    )
    checks: _Checks = {
        **_access(checker),
        **dict.fromkeys(LIMITS, partial(amount, "MEMORY")),
        **dict.fromkeys(times, partial(amount, "TIME")),
        **dict.fromkeys(("seq_no", "nsuspend"), checker.whole_number),
        "slots": checker.slots,
        "rerun": checker.boolean,
        "priority": _matching(r"[-+]?(1?[0-9]|20)", "a whole number from -20 to 20"),
        "processors": _matching(r"(?i)UNDEFINED|NONE|[0-9][-0-9, :]*", "UNDEFINED or a range"),
        "shell": _matching(r"/.*", "an absolute path"),
        "qtype": _words("BATCH", "INTERACTIVE"),
        "shell_start_mode": lambda text: one_of(text, *_START_MODES),
        "initial_state": lambda text: one_of(text, "default", "enabled", "disabled"),
        "pe_list": partial(checker.known, table="pes", noun="parallel environment"),
        "calendar": partial(in_cell, read.read_calendar_names, "calendar"),
        "ckpt_list": partial(in_cell, read.read_checkpoint_names, "checkpointing environment"),
        "subordinate_list": subordinates,
        "complex_values": checker.resources,
    }
    overridable = {
        key: partial(_with_overrides, checker, checks.get(key, str)) for key in _queue_keys(checker)
    }
    return overridable | {"qname": object_name, "hostlist": checker.hosts}


def _queue_keys(checker: ValueChecker) -> Collection[str]:
    return next(iter(checker.records["queues"].values()), None) or parse.settings(
        checker.cell.run("qconf", "-sq")
    )


def _with_overrides(checker: ValueChecker, check: Callable[[str], str], text: str) -> str:
    """`8,[@big=32],[node1=4]`."""
    default, *overrides = re.split(r",\s*(?=\[)", text)
    if default.startswith("["):
        raise BadValue("a value for all hosts has to come before those in brackets.")
    if re.search(r"\s\[[^\s=\[]+=", default):
        raise BadValue("a comma has to come before each value in brackets.")
    special: Record = {}
    for override in overrides:
        if not (found := re.fullmatch(r"\[([^\s=]+)=(.+)\]", override.strip())):
            raise BadValue(f"{override!r} is not of the form [HOST=VALUE].")
        where = found[1]
        if where.startswith("@"):
            existing_name(where, checker.records["host_groups"], "host group")
        if where in special:
            raise BadValue(f"{where} is given twice.")
        special[where] = check(found[2].strip())
    return ",".join([check(default.strip()), *(f"[{where}={value}]" for where, value in special.items())])


def _pe_keys(checker: ValueChecker) -> Collection[str]:
    own = _PE_FLAGS if checker.dialect.family == "ocs" else ("qsort_args",)
    return next(iter(checker.records["pes"].values()), None) or (*_PE_KEYS, *own)


def _pe(checker: ValueChecker, name: str) -> _Checks:
    # The older engines check only the variables, and read any other word as 0.
    others = r"0*[1-9][0-9]*" if checker.dialect.has_strict_qconf else r"[^$]*"
    rules = "$pe_slots, $fill_up, $round_robin or a number of slots"
    command = _matching(r"(?i)NONE|(\S+@)?[/$].*", "NONE or an absolute path")
    return {
        **_access(checker),
        **dict.fromkeys(
            ("control_slaves", "job_is_first_task", "accounting_summary", *_PE_FLAGS), checker.boolean
        ),
        **dict.fromkeys(("start_proc_args", "stop_proc_args"), command),
        "pe_name": object_name,
        "slots": checker.slots,
        "allocation_rule": _matching(rf"\$(pe_slots|fill_up|round_robin)|{others}", rules),
        "urgency_slots": _matching(r"(?i)min|max|avg|[0-9]+", "min, max, avg or a number"),
    }


def _host_keys(checker: ValueChecker) -> Collection[str]:
    return [key for key in checker.records["hosts"]["global"] if key not in _REPORTED]


def _host(checker: ValueChecker, name: str) -> _Checks:
    def scaling(of_complexes: bool, text: str) -> str:
        for scaled, factor in checker.pairs(text):
            checker.number(factor, "DOUBLE")
            if of_complexes:
                checker.resource(scaled)
        return text

    return {
        **_access(checker),
        "hostname": checker.host,
        "complex_values": checker.resources,
        "load_scaling": partial(scaling, True),
        "usage_scaling": partial(scaling, False),
        "report_variables": lambda text: (
            ",".join(checker.resource(n).name for n in parse.names(text)) or "NONE"
        ),
    }


def _host_group(checker: ValueChecker, name: str) -> _Checks:
    def group_name(text: str) -> str:
        if not text.startswith("@"):
            raise BadValue(f"the name of a host group begins with @, as in @{text}.")
        return f"@{object_name(text[1:])}"

    def members(text: str) -> str:
        if "," in text:
            raise BadValue("a host group's members are separated by spaces, and not by commas.")
        if name in _members(checker, text := checker.hosts(text)):
            raise BadValue(f"{name} would hold itself.")
        return text

    return {"group_name": group_name, "hostlist": members}


def _userset(checker: ValueChecker, name: str) -> _Checks:
    def entries(text: str) -> str:
        return ",".join(parse.entries(text)) or "NONE"

    numbers = dict.fromkeys(("fshare", "oticket"), checker.whole_number)
    return {**numbers, "name": object_name, "type": _words("ACL", "DEPT"), "entries": entries}


def _check_department(checker: ValueChecker, record: Record, lines: dict[str, Line]) -> None:
    if "DEPT" not in record["type"]:
        for key in ("fshare", "oticket"):
            if record[key] != "0":
                raise lines[key].error(f"{key}: only a userset of type DEPT may have any.")
        return
    for name, other in checker.records["usersets"].items():
        both = set(parse.entries(record["entries"])) & set(parse.entries(other["entries"]))
        if both and "DEPT" in other["type"] and name != record["name"]:
            raise lines["entries"].error(f"entries: {min(both)} is already in the department {name}.")


def _members(checker: ValueChecker, hostlist: str) -> set[str]:
    """The hosts and groups of a list, with those of each group."""
    found: set[str] = set()
    waiting = list(parse.names(hostlist))
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += parse.names(checker.records["host_groups"][name]["hostlist"]) if name[0] == "@" else ()
    return found


def _add_hosts_of_queues(checker: ValueChecker) -> list[str]:
    """qmaster makes an execution host of each host that a queue is on."""
    lists = [queue["hostlist"] for queue in checker.records["queues"].values()]
    named = _members(checker, " ".join(name for text in lists for name in parse.names(text)))
    added = sorted(name for name in named if name[0] != "@" and not checker.is_execution_host(name))
    checker.records["hosts"] |= {name: {"hostname": name} for name in added}
    return added


OBJECT_TYPES = {
    "qname": ObjectType("queue", "queues", _queue_keys, _queue),
    "pe_name": ObjectType("parallel environment", "pes", _pe_keys, _pe),
    "hostname": ObjectType("host", "hosts", _host_keys, _host),
    "group_name": ObjectType("host group", "host_groups", lambda _: ("group_name", "hostlist"), _host_group),
    "entries": ObjectType(
        "userset", "usersets", lambda _: ("name", "type", "fshare", "oticket", "entries"), _userset
    ),
}
"""By a key that only that kind has."""
OBJECT_TYPES["type"] = OBJECT_TYPES["entries"]
