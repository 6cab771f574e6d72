"""`can-run` against what the scheduler of Open Cluster Scheduler was recorded to do."""

import functools
import json
import re

import pytest

from jsvd.cluster.cell import ProgramFailed
from jsvd.cluster.changes import changed_snapshot
from jsvd.cluster.changes.qconf_file import QconfFileError
from jsvd.cluster.read import read_engine, read_snapshot
from jsvd.cluster.snapshot import Snapshot, load_snapshot, save_snapshot
from tests.rig.accounts import USERS
from tests.rig.common import ROOT
from tests.rig.policy import decide, edits, policy_of

DATA = ROOT / "tests/data/ocs-cluster"
ENGINES = {"9.0.13": "ocs-9.0", "9.1.4": "ocs-9.1", "9.2.0pre": "ocs-9.2"}


def rows(path):
    return [json.loads(line) for line in (DATA / path).read_text().splitlines()]


class RecordedCell:
    def __init__(self, version):
        self.directory = DATA / version
        self._calls = {tuple(call["argv"]): call for call in rows(f"{version}/calls.jsonl")}

    def run(self, *argv):
        if argv[1] in ("-scall", "-ssconf"):  # not recorded, and can-run's verdict needs neither
            return ""
        call = self._calls[argv]
        if call["rc"]:
            raise ProgramFailed("failed", call["stdout"], call["stderr"].strip())
        return call["stdout"]


@functools.cache
def recorded(version):
    return read_snapshot(RecordedCell(version), usage=False)


@functools.cache
def policy(version, no_par):
    options = f"with = {{ narrow_queues = true, assume_no_par = {str(no_par).lower()} }}"
    return policy_of(f'[daemon]\nengine = "{ENGINES[version]}"\n[[rule]]\nuse = "can-run"\n{options}\n')


def judged(version, args, user="fzann", no_par=False, cluster=None):
    facts = {"user": user, "groups": (USERS[user],), "cluster": cluster or recorded(version)}
    return decide(policy(version, no_par), f"{args} -b y true", **facts)


def said(decision):
    return " ".join(text for result in decision.results for text in result.rejections)


def outcomes(version, jobs, cluster=None):
    """The jobs that ran and are rejected, and those that never ran and are let through as they are.

    A JSV is not sent -par or -dept. A job is judged under `assume_no_par` unless it has -par.
    """
    wrong, missed = [], []
    for job in rows(f"{version}/{jobs}.jsonl"):
        if job["truth"] != "qmaster-rejects":
            sent = re.sub(r"-(par|dept) \S+", "", job["args"])
            decision = judged(version, sent, job["user"], "-par" not in job["args"], cluster)
            if job["truth"] == "runs" and decision.verdict == "reject":
                wrong.append(job["args"])
            elif job["truth"] == "never" and decision.verdict != "reject" and not edits(decision):
                missed.append(job["args"])
    return wrong, missed


@pytest.mark.parametrize("version", ENGINES)
def test_the_snapshot_knows_the_version_and_keeps_it_in_a_file(version, tmp_path):
    assert read_engine(RecordedCell(version)) == ENGINES[version]
    save_snapshot(tmp_path / "cluster.json", recorded(version))
    saved = load_snapshot(tmp_path / "cluster.json")
    assert (saved.engine, saved.dialect.name) == ("ocs", ENGINES[version])
    assert saved.engine_version.startswith(version)
    assert saved.binding == recorded(version).binding and saved.binding.enabled == (version != "9.0.13")


def test_a_file_saved_without_the_version_still_opens():
    old = load_snapshot(DATA / "9.2.0pre/cases.snapshot.json")
    assert (old.engine, old.engine_version, old.dialect.name, old.binding.enabled) == (
        "ocs",
        None,
        "ocs",
        False,
    )


@pytest.mark.parametrize("version", ENGINES)
def test_the_recorded_jobs(version):
    unseen = ["-pe mpi 64 -par '$pe_slots'"] * (version != "9.0.13")
    # The simulated hosts have reported no load values, and so no topology.
    unreported = ["-bamount 64", "-bamount 2"] * (version == "9.1.4") + ["-l m_core=4"]
    assert outcomes(version, "jobs") == ([], unseen + unreported)


@pytest.mark.parametrize("name", ["cases", "random-1002"])
def test_the_example_cases_and_a_random_cluster(name):
    document = json.loads((DATA / f"9.2.0pre/{name}.snapshot.json").read_text())
    assert outcomes("9.2.0pre", name, Snapshot(document))[0] == []
    assert outcomes("9.2.0pre", name, Snapshot(document | {"banner": "OCS 9.2.0prealpha"})) == ([], [])


@pytest.mark.parametrize(("version", "misses"), [("9.0.13", 2), ("9.1.4", 0)])
def test_a_random_cluster_with_scopes_bindings_and_par(version, misses):
    wrong, missed = outcomes(
        version, "random-2001", load_snapshot(DATA / version / "random-2001.snapshot.json")
    )
    assert wrong == [] and len([args for args in missed if "-par" not in args]) == misses


@pytest.mark.parametrize("args", ["-pe smp 64", "-pe mpi_8 12", "-pe smp 8 -l h_vmem=16G -q short.q@@std"])
def test_no_rejection_rests_on_an_allocation_rule_that_par_can_override(args):
    decision = judged("9.1.4", args)
    notes = [line for result in decision.results for line in result.details]
    assert decision.verdict != "reject" and "short.q: only with -par" in notes
    assert any(re.match(r"It can run only with -par.*Without it, .* Ask for", note) for note in notes)
    assert said(judged("9.1.4", args, no_par=True)) == said(judged("9.0.13", args)) != ""


def test_a_rejection_gives_a_cause_that_par_would_not_remove_and_advice_that_needs_none():
    reason = said(judged("9.1.4", "-pe smp 500"))
    assert (
        reason == "smp 500 can never run: quota user_slots/lead allows 120 slots. Ask for at most 32 slots."
    )


@pytest.mark.parametrize("version", ENGINES)
@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("-l mem=3000G", "has mem=2048G, not 3000G; long.q does not offer mem. Ask for at most mem=2048G."),
        ("-pe smp 2 -l mem=1500G", "ask for at most mem=1024G a slot."),
        ("-pe mpi 4 -scope master -l h_vmem=9999G", "Ask for at most h_vmem=64G under -scope master"),
        ("-pe mpi 4 -scope slave -l h_rt=9999:00:00", "not 9999:00:00 under -scope slave"),
        ("-pe mpi 99 -scope master -q long.q -scope slave -q long.q -P astro", "(under -scope slave, if you"),
    ],
)
def test_advice_is_in_a_form_that_the_engine_takes(version, args, words):
    assert words in said(judged(version, args, no_par=True))


@pytest.mark.parametrize("version", ["9.0.13", "9.1.4"])
@pytest.mark.parametrize(
    ("option", "line"),
    [
        ("-sp", "allocation_rule x"),
        ("-sp", "allocation_rule 0"),
        ("-sq", "complex_values gpu=1,gpu=2"),
        ("-srqs", "limit to slots=1,slots=2"),
    ],
)
def test_a_planned_change_may_have_what_only_the_qconf_of_9_0_takes(
    version, option, line, tmp_path, monkeypatch
):
    monkeypatch.setattr("jsvd.cluster.read.read_usage", lambda cell: None)  # not all of it was recorded
    shown = next(call["stdout"] for call in rows(f"{version}/calls.jsonl") if call["argv"][1] == option)
    first, planned = re.split(r"\n(?=qname|pe_name|\{)", shown)[0], tmp_path / "planned"
    planned.write_text(re.sub(rf"(?m)^ *{line.split()[0]}\s(.*\\\n)*.*", line, first, count=1))
    if version == "9.0.13":
        assert changed_snapshot(RecordedCell(version), [planned])[1]
    else:
        with pytest.raises(QconfFileError, match=r"is given twice|or a number of slots"):
            changed_snapshot(RecordedCell(version), [planned])


def test_the_group_of_all_hosts_of_9_2_cannot_be_planned(tmp_path):
    (planned := tmp_path / "planned").write_text("group_name @exec_hosts\nhostlist NONE\n")
    with pytest.raises(QconfFileError, match="planned:1: qmaster keeps @exec_hosts itself"):
        changed_snapshot(RecordedCell("9.2.0pre"), [planned])
