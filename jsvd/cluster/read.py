"""Asking a cell for its configuration and its usage. Never call this while a job waits."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from jsvd.cluster import parse
from jsvd.cluster.cell import Cell, ClusterError, ProgramFailed
from jsvd.cluster.current_usage import Usage, usage_document
from jsvd.cluster.grouping import STATIC_LOAD, group_hosts
from jsvd.cluster.model import LIMITS, Complex
from jsvd.cluster.occupancy import occupancy_document
from jsvd.cluster.parse import Record
from jsvd.cluster.snapshot import Snapshot
from jsvd.job.dialect import dialect_named, engine_of_banner

_BATCH = 500
_EMPTY = re.compile(r"no .*(defined|found)", re.IGNORECASE)
_UNKNOWN_HOST = re.compile(r"resolv|not an execution host|not defined|no config", re.IGNORECASE)


@contextmanager
def _unexpected_output() -> Iterator[None]:
    """Turn any failure to parse the engine's output into a ClusterError."""
    try:
        yield
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ClusterError(
            f"Grid Engine's output is inconsistent or cannot be parsed ({type(error).__name__}: {error}): "
            "if the configuration was being changed, try again; else report it with the engine's version"
        ) from error


def read_complexes(cell: Cell) -> dict[str, Complex]:
    with _unexpected_output():
        return {name: Complex(name, **row) for name, row in parse.complexes(cell.run("qconf", "-sc")).items()}


def read_queue_names(cell: Cell) -> list[str]:
    return _listed(cell, "-sql").split()


def read_pe_names(cell: Cell) -> list[str]:
    return _listed(cell, "-spl").split()


def read_checkpoint_names(cell: Cell) -> list[str]:
    return _listed(cell, "-sckptl").split()


def read_calendar_names(cell: Cell) -> list[str]:
    return _listed(cell, "-scall").split()


def resolve_host(cell: Cell, name: str) -> str | None:
    """The engine's name for a host, which may be an alias; None if the name does not resolve."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        return None
    try:
        return parse.settings(cell.run("qconf", "-se", name)).get("hostname")
    except ProgramFailed as failure:
        if not _UNKNOWN_HOST.search(failure.complaint):
            raise
        return None if "resolv" in failure.complaint else name


def read_configuration(cell: Cell) -> dict[str, str]:
    """The global configuration: `qconf -sconf`."""
    return parse.settings(cell.run("qconf", "-sconf"))


def read_engine(cell: Cell) -> str | None:
    """The most exact name of the engine, such as "ocs-9.1"; None for one that is not known."""
    return engine_of_banner(_banner(cell))


def _banner(cell: Cell) -> str:
    """Such as `OCS 9.1.4`."""
    return cell.run("qconf", "-help").partition("\n")[0].strip()


def read_usage(cell: Cell) -> Usage:
    """The occupancy takes the most commands, and no rule needs it. So the rest is kept if that fails."""
    taken_at = time.time()
    summary = cell.run("qstat", "-g", "c", "-xml")
    running = cell.run("qstat", "-u", "*", "-s", "rs", "-r", "-xml")
    quotas = cell.run("qquota", "-u", "*", "-xml")
    with _unexpected_output():
        document = usage_document(taken_at, summary, running, quotas)
        try:
            document["occupancy"] = _read_occupancy(cell, document["queues"], running)
        except ClusterError as error:
            document["occupancy_error"] = str(error)
        return Usage.from_document(document)


@_unexpected_output()
def _read_occupancy(cell: Cell, queues: Mapping[str, Any], running: str) -> dict[str, Any]:
    """Each resource that is asked for costs a line for every host or instance, so few are."""
    changing = [name for name, resource in read_complexes(cell).items() if _can_run_out(resource)]
    shown = (
        cell.run("qconf", *(word for name in batch for word in ("-sq", name)))
        for batch in _batches(list(queues))
    )
    values = " ".join(queue["complex_values"] for text in shown for queue in parse.records(text))
    in_queues = set(re.split(r"[\s,=]", values))
    wanted = ",".join(name for name in changing if name in in_queues and name != "slots")
    # qstat -f has no way to leave the jobs out but to ask for those of a user who has none.
    options = ["-s", "r", "-u", "nobody", "-explain", "a", *(("-F", wanted) if wanted else ())]
    instances = cell.run("qstat", "-f", *options, "-xml")
    document = occupancy_document(instances, cell.run("qhost", "-F", ",".join(changing), "-xml"), running)
    # A queue with no instances would look full.
    for name, queue in queues.items():
        if queue["total"] and name not in document["instances"]:
            raise ClusterError(f"`qstat -f` shows no instance of {name}: check the cell's sge_qstat file")
    return document


def _can_run_out(resource: Complex) -> bool:
    """Whether it is a consumable, or may be a load value such as `mem_free` that a job asks for."""
    if resource.consumable != "NO":
        return True
    fixed = resource.name in (*LIMITS, *STATIC_LOAD, "min_cpu_interval")
    return resource.numeric and resource.relop == "<=" and resource.requestable != "NO" and not fixed


def read_snapshot(cell: Cell, usage: bool = True) -> Snapshot:
    snapshot = snapshot_from(read_records(cell))
    return snapshot.with_usage(read_usage(cell)) if usage else snapshot


def snapshot_from(records: dict[str, Any]) -> Snapshot:
    with _unexpected_output():
        return Snapshot(group_hosts(records))


@_unexpected_output()
def read_records(cell: Cell) -> dict[str, Any]:
    """The configuration, as the text that qconf prints for each object."""
    taken_at = time.time()
    configuration = read_configuration(cell)
    # Read objects before those that they refer to, so that one added meanwhile leaves no unknown name.
    queues = _objects(cell, "-sql", "-sq", "qname")
    quotas = parse.quota_sets(_listed(cell, "-srqs"))
    pes = _objects(cell, "-spl", "-sp", "pe_name")
    host_groups = _objects(cell, "-shgrpl", "-shgrp", "group_name")
    hosts = _read_hosts(cell)
    users = _objects(cell, "-suserl", "-suser", "name")
    banner = _banner(cell)
    return {
        "taken_at": taken_at,
        "engine": dialect_named(engine_of_banner(banner)).family,
        "banner": banner,
        "binding_params": configuration.get("binding_params"),
        "settings": _settings(cell, configuration),
        "project_lists": [configuration.get(key, "NONE") for key in ("projects", "xprojects")],
        "queues": queues,
        **_reasons_to_wait(cell, configuration),
        "quotas": quotas,
        "pes": pes,
        "host_groups": host_groups,
        "hosts": hosts,
        "default_projects": {name: _or_none(user.get("default_project")) for name, user in users.items()},
        "projects": _objects(cell, "-sprjl", "-sprj", "name"),
        "usersets": _objects(cell, "-sul", "-su", "name"),
        "complexes": parse.complexes(cell.run("qconf", "-sc")),
    }


def _reasons_to_wait(cell: Cell, configuration: Record) -> dict[str, Any]:
    """These only help to say why a job waits, so an engine that refuses them still gives a snapshot."""
    calendars: dict[str, Record] = {}
    limits = {"max_aj_instances": configuration.get("max_aj_instances", "0")}
    with suppress(ProgramFailed):
        calendars = _objects(cell, "-scall", "-scal", "calendar_name")
    with suppress(ProgramFailed):
        limits["maxujobs"] = parse.settings(cell.run("qconf", "-ssconf")).get("maxujobs", "0")
    return {"calendars": calendars, "job_limits": limits}


def read_bootstrap(cell: Cell) -> Record:
    path = cell.directory / "common/bootstrap"
    try:
        return parse.settings(path.read_text(errors="replace"))
    except OSError as error:
        raise ClusterError(f"cannot read {path}: {error.strerror}; make it readable for this user") from None


def _settings(cell: Cell, configuration: Record) -> dict[str, Any]:
    bootstrap = read_bootstrap(cell)
    automatic = configuration.get("enforce_user", "").lower() == "auto"
    qmaster_params = configuration.get("qmaster_params", "")
    return {
        "ignore_fqdn": bootstrap.get("ignore_fqdn", "true").lower() in ("true", "1"),
        "default_domain": _or_none(bootstrap.get("default_domain")),
        "enforce_project": configuration.get("enforce_project", "").lower() == "true",
        "default_project": _or_none(configuration.get("auto_user_default_project")) if automatic else None,
        "secondary_groups": bool(re.search(r"ENABLE_SUP_GRP_EVAL=(true|1)", qmaster_params, re.IGNORECASE)),
        "load_sensor": bool(_or_none(configuration.get("load_sensor"))) or _has_local_sensor(cell),
    }


def _has_local_sensor(cell: Cell) -> bool:
    for batch in _batches(_listed(cell, "-sconfl").split()):
        try:
            text = cell.run("qconf", "-sconf", ",".join(batch))
        except ProgramFailed as failure:
            if not _UNKNOWN_HOST.search(failure.complaint):
                raise
            return True  # the unreadable configuration may have a load sensor
        if any(map(_or_none, re.findall(r"(?m)^load_sensor\s+(\S+)", text))):
            return True
    return False


def _read_hosts(cell: Cell) -> dict[str, Record]:
    """qconf stops at a host whose name no longer resolves. Keep it with an empty record, and go on."""
    hosts: dict[str, Record] = {}
    waiting = ["global", *_listed(cell, "-sel").split()]
    while waiting:
        batch = waiting[:_BATCH]
        try:
            found = parse.records(cell.run("qconf", *(word for name in batch for word in ("-se", name))))
            hosts |= zip(batch, found, strict=True)
        except ProgramFailed as failure:
            if not _UNKNOWN_HOST.search(failure.complaint):
                raise
            found = [record for record in parse.records(failure.output) if "hostname" in record] + [{}]
            hosts |= zip(batch, found, strict=False)
        del waiting[: len(found)]
    return hosts


def _objects(cell: Cell, list_flag: str, show_flag: str, key: str) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for batch in _batches(_listed(cell, list_flag).split()):
        text = cell.run("qconf", *(word for name in batch for word in (show_flag, name)))
        found |= {record[key]: record for record in parse.records(text)}
    return found


def _listed(cell: Cell, flag: str) -> str:
    """The output of a qconf option that lists objects. qconf reports an empty list as a failure."""
    try:
        return cell.run("qconf", flag)
    except ProgramFailed as failure:
        if _EMPTY.fullmatch(failure.complaint):
            return ""
        raise


def _batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return (names[start : start + _BATCH] for start in range(0, len(names), _BATCH))


def _or_none(text: str | None) -> str | None:
    return None if not text or text.upper() == "NONE" else text
