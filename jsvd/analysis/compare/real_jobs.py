"""The site's real jobs: typed lines, the daemon's history, and accounting files."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jsvd.analysis.compare.jobs import USER, Circumstances, RecordedJob, TypedJob
from jsvd.analysis.compare.pair import PolicyPair, host_user
from jsvd.analysis.scripts import read_script
from jsvd.history.record import StoredDecision
from jsvd.job.errors import JsvdError
from jsvd.job.qsub import QsubError


def typed_jobs(path: Path, pair: PolicyPair) -> list[TypedJob]:
    """One for each line, as submitted by whoever runs the command. Raises JsvdError for a bad line."""
    try:
        lines = path.read_text("utf-8-sig", "surrogateescape").splitlines()
    except OSError as error:
        raise JsvdError(f"Cannot read {path}: {error.strerror}.") from None
    known = host_user(os.geteuid())
    circumstances, jobs, pending = Circumstances(known.name if known else USER), [], ""
    for number, line in enumerate([*lines, ""], 1):
        if (pending := pending + line).endswith("\\"):
            pending = pending[:-1]
            continue
        try:
            if argv := tuple(shlex.split(pending, comments=True)):
                jobs.append(_typed(argv, circumstances, path.parent, pair))
        except (QsubError, ValueError) as error:
            raise JsvdError(f"{path}:{number}: {str(error).rstrip('.')}.") from None
        pending = ""
    if not jobs:
        raise JsvdError(f"{path} has no jobs: write one qsub command on each line.")
    return jobs


def _typed(
    argv: tuple[str, ...], circumstances: Circumstances, directory: Path, pair: PolicyPair
) -> TypedJob:
    """Only the lines of its script that hold options are kept."""
    job = TypedJob(argv, circumstances)
    sent = pair.as_sent(job, pair.complete_circumstances(job)).sent
    script = directory / sent["CMDNAME"]
    if "b" in sent or not os.access(script, os.R_OK) or not script.is_file():
        return job
    options = [line for line in read_script(script).split("\n") if line.startswith("#$")]
    job = TypedJob(argv, circumstances, "\n".join(options) or None)
    pair.as_sent(job, pair.complete_circumstances(job))
    return job


def recorded_jobs(
    records: Iterable[Sequence[StoredDecision]], side: str, passed_over: Counter[str]
) -> Iterator[RecordedJob]:
    for record in records:
        entry = next((entry for entry in record if entry.params["CONTEXT"] == side), None)
        if entry is None:
            passed_over[f"not recorded as a {side} JSV got them"] += 1
        elif not entry.whole:
            passed_over["too large to be kept whole"] += 1
        else:
            user, group = entry.params["USER"], entry.params.get("GROUP", "")
            known = None if entry.groups else host_user(user)
            groups = dict.fromkeys((group, *(entry.groups or (known.groups if known else ()))))
            yield RecordedJob(entry.params, entry.variables(), Circumstances(user, tuple(groups), entry.time))
