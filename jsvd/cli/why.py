"""`jsvd why`"""

import os
from pathlib import Path
from typing import Any

import click

from jsvd.cli.errors import CommandError
from jsvd.cli.history import ask_history, user_option
from jsvd.cli.options import json_option, socket_option
from jsvd.cli.render.output import iso_time, local_time, print_json, say, warn
from jsvd.cli.render.why import job_json, print_lines
from jsvd.cluster.cell import ClusterError
from jsvd.daemon.client import DaemonError, ask, find_socket
from jsvd.history.explanation import explain, state_lines, was_queued
from jsvd.history.record import StoredDecision, read_record
from jsvd.job.resources import Resources
from jsvd.job.text import counted
from jsvd.policy.errors import PolicyError
from jsvd.policy.load import load_policy
from jsvd.protocol.question import JOB_ID
from jsvd.queued.read_state import read_state
from jsvd.queued.state import JobState
from jsvd.rules import BUILTINS


@click.command("why")
@click.argument("job", metavar="[JOB_ID]", required=False)
@user_option
@click.option("--all", "every", is_flag=True, help="Also show the earlier jobs that had this id.")
@socket_option
@json_option
def command(job: str | None, user: str | None, every: bool, socket_path: Path | None, as_json: bool) -> None:
    """Explain what the policy did to a job, and by which rule; and say what the job is doing now.

    With no job id, explain your latest submission; use this to find a rejected job.
    """
    match = JOB_ID.fullmatch(job or "")
    if job is not None and not match:
        raise CommandError(f"{job!r} is not a job id. To find a job by its name, use `jsvd log --name NAME`.")
    job_id = int(match[1]) if match else None
    try:
        answer = ask_history(socket_path, "why", job_id=job_id, user=user, limit=None if match else 1)
    except DaemonError as error:
        if os.access(find_socket(socket_path), os.W_OK):
            raise
        qwhy = f"qwhy {job_id}" if match else "qwhy"
        raise DaemonError(f"{error}\nOn a submit host, ask through Grid Engine instead: {qwhy}") from None
    if not answer["records"]:
        raise CommandError(_not_found(answer, job_id, user), 1)
    jobs, resources = list(map(read_record, answer["records"])), Resources(answer["resources"])
    if as_json:
        documents = [job_json(entries, resources) for entries in jobs]
        state = _present_state(jobs[0], socket_path)
        documents[0]["state"] = state and state.as_json() | {"read_at": iso_time(state.read_at)}
        print_json(documents if every else documents[0])
        return
    for number, entries in enumerate(jobs if every else jobs[:1]):
        if number:
            say()
        print_lines(explain(entries, resources))
    if len(jobs) > 1 and not every:
        say(f"{counted(len(jobs) - 1, 'earlier job', commas=True)} had this id too: see --all.")
    if state := _present_state(jobs[0], socket_path):
        print_lines(state_lines(state.lines, state.read_at))


def _present_state(record: list[StoredDecision], socket_path: Path | None) -> JobState | None:
    if not was_queued(record):
        return None
    try:
        policy = load_policy(Path(ask(socket_path, "status")["policy"]), BUILTINS)
    except PolicyError:  # only whether the job violates the policy is then unknown
        policy = None
    try:
        return read_state(policy, record)
    except ClusterError as error:
        warn(f"the job's present state is not known: {error}")
        return None


def _not_found(answer: dict[str, Any], job_id: int | None, user: str | None) -> str:
    whose = f" of {user}" if user else " of yours" if answer["owner"] or job_id is None else ""
    missing = f"There is no {'submission' if job_id is None else f'job {job_id}'}{whose} in the history"
    reach = f", which begins at {local_time(answer['begins'])}." if answer["begins"] else ", which is empty."
    hint = " A job that only a client JSV saw has no id here: try `jsvd log`." if job_id is not None else ""
    return missing + reach + hint
