"""The submitters. What qmaster has queued must be just what they were told, and as the policy wants it.

Each job carries a tag, which its edits, its annotation or its rejection must repeat. Half of the submitters
give every job a tag of its own and go through a Python rule; the others send bursts under one tag, for the
reply cache.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from bench.soak.policy import MEMORY_USED, USERS
from bench.submitting import compiled
from tests.rig.cell import Cell, read_shown
from tests.rig.common import wait_for

SUBMITTERS = 8
ACCEPTED, WITH_PAST, REJECTED = "accepted with no past", "accepted with a past", "rejected by the policy"
_PREFIX = "bulk"
_FAULTS = {
    "cannot be verified right now": "the daemon did not answer",
    "rule python failed": "a worker failed",
    "JSV": "the engine lost its shim",  # only the engine's own complaints have this word
}


class Submitted(NamedTuple):
    name: str
    user: str
    tag: str
    answer: str  # the job's id, or the refusal


def submit_round(cell: Cell, number: int, each: int) -> list[Submitted]:
    def submit(submitter: int) -> list[Submitted]:
        user, name = list(USERS)[submitter // 2], f"{_PREFIX}{number}s{submitter}n%d"
        tag = f"burst{submitter}x{number + submitter}" if submitter % 2 else f"own{number}s{submitter}n%d"
        spec = f"-b y -h -N {name} -ac tag={tag} -l h_rt=2:00:00 -pe smp 4"
        lines = cell.must(compiled(cell, "submit"), each, spec, user=user, timeout=600).splitlines()
        assert len(lines) == each
        return [
            Submitted(name % index, user, tag.replace("%d", str(index)), line.partition(" ")[2])
            for index, line in enumerate(lines)
        ]

    with ThreadPoolExecutor(SUBMITTERS) as pool:
        return [job for batch in pool.map(submit, range(SUBMITTERS)) for job in batch]


def queued_jobs(cell: Cell) -> dict[str, dict[str, str]]:
    """What `qstat -j` shows of each job, by its id."""
    shown = map(read_shown, cell.run("qstat", "-j", "*").stdout.split("=" * 62)[1:])
    return {job["job_number"]: job for job in shown}


def check_round(
    jobs: list[Submitted], queued: dict[str, dict[str, str]], generations: set[int]
) -> Counter[str]:
    """Returns how many jobs got each kind of answer. `generations` are the policies that were in force."""
    told = {(job.answer, job.name) for job in jobs if job.answer.isdigit()}
    found = {(job_id, job["job_name"]) for job_id, job in queued.items() if _PREFIX in job["job_name"]}
    assert not told - found, f"jobs were lost: {sorted(told - found)[:5]}"
    assert not found - told, f"jobs that were refused are queued: {sorted(found - told)[:5]}"
    counts = Counter[str]()
    for job in jobs:
        if job.answer.isdigit():
            _check_queued(job, queued[job.answer], generations)
            counts[WITH_PAST if ",used=" in queued[job.answer]["context"] else ACCEPTED] += 1
        elif "No sevens" in job.answer:
            is_own = job.tag.endswith("7") and f"No sevens: {job.tag}." in job.answer
            assert is_own, f"a job got another's verdict: {job}"
            counts[REJECTED] += 1
        else:
            fault = next((cause for words, cause in _FAULTS.items() if words in job.answer), None)
            assert fault, f"a job was refused, and no fault explains it: {job}"
            counts[f"refused, because {fault}"] += 1
    return counts


def _check_queued(job: Submitted, shown: dict[str, str], generations: set[int]) -> None:
    assert not job.tag.endswith("7"), f"a job that the policy rejects is queued: {shown}"
    context = dict(entry.partition("=")[::2] for entry in shown["context"].split(","))
    has_edits = context.get("mark") == job.tag and f"MARK={job.tag}" in shown["env_list"].split(",")
    assert has_edits and shown["account"] == f"ops.{job.user}", f"a job lacks its own edits: {shown}"
    assert int(context["generation"]) in generations, f"a policy that was not in force judged: {shown}"
    used = f"{MEMORY_USED[job.user]}M"
    assert context.get("used", used) == used, f"a job got another user's past: {shown}"
    assert f"ops.{job.user}" in context.get("jsvd", ""), f"a job lacks its own annotation: {shown}"


def delete_round(cell: Cell) -> None:
    cell.run("qdel", "-f", "-u", "*", f"{_PREFIX}*")
    wait_for(lambda: _PREFIX not in cell.must("qstat", "-u", "*"), "the jobs to be deleted", 120)
