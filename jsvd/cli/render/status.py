"""What `jsvd status` prints."""

from typing import Any

from jsvd.cli.render.output import local_time, say
from jsvd.cli.render.scan import totals
from jsvd.doctor.usage import usage_fix
from jsvd.job.text import counted


def print_status(status: dict[str, Any]) -> None:
    def line(label: str, text: str, healthy: bool = True) -> None:
        say(f"{label:9}{text}", None if healthy else "yellow")

    verified = f"{counted(status['submissions'], 'job', commas=True)} verified"
    line("daemon", f"pid {status['pid']}, up since {local_time(status['started_at'])}, {verified}")
    loaded = local_time(status["loaded_at"])
    line("policy", f"{status['policy']}, revision {status['revision']}, loaded {loaded}")
    line("rules", f"{status['rules']}, in {status['mode']} mode")
    if status.get("rolled_back"):
        line(
            "rollback", "this stored revision is in force in place of the file, until the next reload", False
        )
    if status.get("fallback"):
        started = "the policy did not load, so jsvd started from the last one in force"
        line("reload", f"failed at the start: {started}; run `jsvd lint` to see why", False)
    elif not status["last_reload_successful"]:
        line("reload", "the last one failed: run `jsvd lint` to see why", False)
    if problem := status.get("revisions_error"):
        line("store", f"the policy in force is not stored: {problem}", False)
    if drain := status["drain"]:
        exceptions = f", except for {', '.join(drain['except_groups'])}" if drain["except_groups"] else ""
        line("drain", f"on since {local_time(drain['since'])}{exceptions}: {drain['reason']}", False)
    else:
        line("drain", "off")
    for name, pool in status["workers"].items():
        counts = f"{pool['idle']} idle, {pool['busy']} busy, {pool['restarts']} replaced"
        line("workers", f"{name}: {counts}", pool["idle"] + pool["busy"] >= pool["size"])
    if not status["workers"]:
        line("workers", "none needed")
    for name, lookup in status["lookups"].items():
        line("lookup", f"{name}: {_freshness(lookup)}", lookup["usable"] and not lookup["error"])
    if cluster := status["cluster"]:
        line("cluster", _freshness(cluster), cluster["usable"] and not cluster["error"])
    if usage := status.get("usage"):
        is_healthy = usage["usable"] and not usage["error"]
        kinds, skipped = counted(usage["kinds"], "kind", commas=True), sum(usage["skipped"].values())
        read = f"{kinds} of job, {counted(skipped, 'line', commas=True)} skipped"
        line("usage", f"{_freshness(usage)}; {read if usage['usable'] else '`past` is absent'}", is_healthy)
        if not is_healthy:
            line("", usage_fix(usage), False)
    if scan := status.get("scan"):
        line("scan", _last_scan(scan), not (scan["error"] or scan["withheld"] or scan["left"]))
    history = status["history"]
    if history["enabled"]:
        counts = f"{history['written']:,} written, {history['dropped']:,} dropped"
        failing = f"; failing: {history['error']}" if history["error"] else ""
        line("history", f"{history['size'] / 2**20:,.1f} MiB; {counts}{failing}", not failing)
    else:
        line("history", "off")
    if status["metrics_error"]:
        line("metrics", status["metrics_error"], False)


def _freshness(state: dict[str, Any]) -> str:
    text = "never loaded"
    if state["age"] is not None:
        text = f"{state['age']:.0f} s old{'' if state['usable'] else ', too old'}"
    return f"{text}; the last try failed: {state['error']}" if state["error"] else text


def _last_scan(scan: dict[str, Any]) -> str:
    if scan["read_at"] is None:
        return (
            f"it failed, so there are no findings and no holds: {scan['error']}"
            if scan["error"]
            else "none yet"
        )
    parts = [totals(scan["jobs"], scan["read_at"], scan["findings"])]
    if scan["held"]:
        parts.append(f"{len(scan['held']):,} held")
    if scan["withheld"]:
        parts.append(f"{scan['withheld']:,} not held, since that is more than max_holds")
    if scan["left"]:
        parts.append(f"fixed, but left for an administrator to release: {', '.join(map(str, scan['left']))}")
    if scan["error"]:
        parts.append(f"holds fail: {scan['error']}")
    return "; ".join(parts)
