"""`jsvd status`"""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from jsvd.cli.client import ask
from jsvd.cli.common import json_option, print_json, say, socket_option
from jsvd.job.text import counted


@click.command("status")
@socket_option
@json_option
def command(socket_path: Path | None, as_json: bool) -> None:
    """Show the daemon's policy, drain, workers, lookups and history."""
    status = ask(socket_path, "status", seconds=10)
    if as_json:
        print_json(status)
        return

    def line(label: str, text: str, well: bool = True) -> None:
        say(f"{label:9}{text}", None if well else "yellow")

    verified = f"{counted(status['submissions'], 'job', commas=True)} verified"
    line("daemon", f"pid {status['pid']}, up since {_time(status['started_at'])}, {verified}")
    line("policy", f"{status['policy']}, revision {status['revision']}, loaded {_time(status['loaded_at'])}")
    line("rules", f"{status['rules']}, in {status['mode']} mode")
    if not status["last_reload_successful"]:
        line("reload", "the last one failed: run `jsvd lint` to see why", False)
    if drain := status["drain"]:
        spared = f", except for {', '.join(drain['except_groups'])}" if drain["except_groups"] else ""
        line("drain", f"on since {_time(drain['since'])}{spared}: {drain['reason']}", False)
    else:
        line("drain", "off")
    for name, pool in status["workers"].items():
        whole = pool["idle"] + pool["busy"] >= pool["size"]
        line(
            "workers", f"{name}: {pool['idle']} idle, {pool['busy']} busy, {pool['restarts']} replaced", whole
        )
    if not status["workers"]:
        line("workers", "none needed")
    for name, lookup in status["lookups"].items():
        line("lookup", f"{name}: {_freshness(lookup)}", lookup["usable"] and not lookup["error"])
    if cluster := status["cluster"]:
        line("cluster", _freshness(cluster), cluster["usable"] and not cluster["error"])
    history = status["history"]
    if history["enabled"]:
        counts = f"{history['written']:,} written, {history['dropped']:,} dropped"
        text = f"{history['size'] / 2**20:,.1f} MiB; {counts}"
        line(
            "history",
            f"{text}; failing: {history['error']}" if history["error"] else text,
            not history["error"],
        )
    else:
        line("history", "off")
    if status["metrics_error"]:
        line("metrics", status["metrics_error"], False)


def _time(stamp: float) -> str:
    return f"{datetime.fromtimestamp(stamp):%Y-%m-%d %H:%M:%S}"


def _freshness(state: dict[str, Any]) -> str:
    text = (
        "never loaded"
        if state["age"] is None
        else f"{state['age']:.0f} s old{'' if state['usable'] else ', too old'}"
    )
    return f"{text}; the last try failed: {state['error']}" if state["error"] else text
