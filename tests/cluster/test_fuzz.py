"""Damaged answers and files give a clear error or a snapshot on which every job can be judged."""

import contextlib
import functools
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.cluster import parse
from jsvd.cluster.cell import ClusterError
from jsvd.cluster.read import read_snapshot
from jsvd.cluster.snapshot import Snapshot, load_snapshot
from jsvd.fit.explanation import by_queue, rejection
from jsvd.fit.quota_starvation import narrowed, starving_quota
from jsvd.fit.quota_usage import full_quotas
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.solver import Fit
from tests.rig.offline_cluster import FakeCell, offline_snapshot
from tests.rig.simulated import example_cluster

ANN, CAT = Request("fzann", "fzphys"), Request("fzcat", "fzstud")
JOBS = [
    ANN,
    ANN._replace(resources=(("h_rt", "200:00:00"), ("gen", "zen*"), ("excl", "true"))),
    ANN._replace(project="ml", resources=(("gpu", "2"), ("lj", "1")), pe="smp", slots=9),
    ANN._replace(resources=(("h_rt", "10:00:00"), ("h", "fzn*")), pe="mpi*", slots=8),
    ANN._replace(resources=(("h_vmem", "600G"), ("hm", "true"), ("mem_total", "1G")), queues=("*@@big",)),
    CAT._replace(pe="mpi", slots=2),
    CAT._replace(project="teach", pe="mpi_8", slots=16, master_queues=("short.q@fzn1",)),
]
USAGE = {
    "qstat -g": "<cluster_queue_summary><name>short.q</name><used>11</used><resv>0</resv>"
    "<available>117</available><total>128</total><temp_disabled>0</temp_disabled>"
    "<manual_intervention>0</manual_intervention></cluster_queue_summary>",
    "qstat -u": '<job_list state="running"><JB_owner>fzcat</JB_owner>'
    "<queue_name>short.q@fzn1</queue_name></job_list>",
    "qquota -u": '<qquota_rule name="user_slots/student"><users>fzcat</users>'
    "<limit resource='slots' limit='12' value='11'/></qquota_rule>",
}
WORDS = st.sampled_from(
    [
        *(
            "",
            "NONE",
            "0",
            "-1",
            "1.5",
            "1e999",
            "nan",
            "INFINITY",
            "9" * 400,
            "٣",
            "²",
            "1:2",
            "\udcff",
            "\0",
        ),
        *(
            "@",
            "@cpu",
            "@nosuch",
            "fzn1",
            "slots",
            "hostname",
            "gpu",
            "$num_proc",
            "$x*",
            "to",
            "limit",
            "name",
        ),
        *("STRING", "INT", "HOST", "EXCL", "JOB", "FORCED", "==", ">", "$pe_slots", "TRUE"),
        *"{}[]()!*,=|&\\<>\n ",
    ]
)


def check_all_jobs(snapshot):
    """The rejections, after all that the rule and `jsvd check` could ask."""
    messages = []
    for job in JOBS:
        with contextlib.suppress(CannotJudge):
            fit = Fit(snapshot, job)
            by_queue(fit)
            if not fit.possible():
                messages.append(rejection(fit))
                continue
            messages += full_quotas(fit)
            if starving_quota(fit):
                narrowed(fit)
    return messages


@functools.cache
def clean_answers():
    return FakeCell(example_cluster()).answers | USAGE


@functools.cache
def clean_file():
    return read_snapshot(FakeCell(answers=clean_answers())).encode()


def test_the_clean_answers_give_rejections_and_a_full_quota():
    messages = check_all_jobs(Snapshot.decode(clean_file()))
    assert len(messages) == 6 and "quota user_slots/student has 11 of 12 slots in use" in messages


@settings(max_examples=400)
@given(st.integers(0, 2**32), st.lists(WORDS, min_size=1, max_size=3))
def test_damaged_answers_of_qconf_qstat_and_qquota(seed, words):
    chance, answers = random.Random(seed), dict(clean_answers())
    name = chance.choice([*answers, *USAGE, *["qconf -srqs", "qconf -sc"] * 4])
    for word in words:
        parts = re.split(r"([\s,=<>'\[\]{}]+)", answers[name])
        position = chance.randrange(len(parts))
        parts[position : position + chance.choice([0, 1, 1, 1, 1, 5, 999])] = [word]
        answers[name] = "".join(parts)
    try:
        snapshot = read_snapshot(FakeCell(answers=answers))
    except ClusterError as error:
        assert "try again" in str(error)
    else:
        check_all_jobs(Snapshot.decode(snapshot.encode()))


def _positions(value):
    """Every (container, key) in a document."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _positions(value[key])


@settings(max_examples=400)
@given(
    st.integers(0, 2**32), WORDS | st.sampled_from([None, True, -1, 0, 7, 1e999, 10**30, [], [[]], {}, ...])
)
def test_a_snapshot_file_with_one_value_changed_or_removed(tmp_path_factory, seed, value):
    chance, document = random.Random(seed), json.loads(clean_file())
    part = chance.choice(list(document))
    owner, key = chance.choice([(document, part), *_positions(document[part])])
    if value is ...:
        del owner[key]
    else:
        owner[key] = value
    path = tmp_path_factory.getbasetemp() / "changed.json"
    path.write_text(json.dumps(document))
    try:
        snapshot = load_snapshot(path)
    except ClusterError as error:
        assert str(path) in str(error) and "jsvd snapshot" in str(error)
    else:
        check_all_jobs(snapshot)


@given(st.lists(st.tuples(st.sampled_from(["h_rt", "gpu", "gen", "h", "hm", "q"]), WORDS)), WORDS, WORDS)
def test_a_job_of_any_words_is_judged_or_let_through(resources, queue, pe):
    snapshot = Snapshot.decode(clean_file())
    for job in (ANN._replace(resources=tuple(resources)), ANN._replace(queues=(queue,)), ANN._replace(pe=pe)):
        with contextlib.suppress(CannotJudge):
            fit = Fit(snapshot, job)
            assert fit.possible() or "can never run" in rejection(fit)


NAMES = st.from_regex(r"[a-z][a-z0-9_.]{0,6}", fullmatch=True)
VALUES = st.text('abc019.:*|()" ', min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.dictionaries(NAMES, VALUES), st.sampled_from([",", ", ", ", \\\n    "]))
def test_pairs_are_read_back_whatever_their_values_hold(pairs, comma):
    line = comma.join(f"{name}={value}" for name, value in pairs.items()) or "NONE"
    assert parse.pairs(parse.settings(f"complex_values {line}\n")["complex_values"]) == pairs


@pytest.mark.parametrize("engine", ["soge", "ocs"])
def test_the_stand_in_cell_reads_as_the_files_do(engine):
    read = read_snapshot(FakeCell(example_cluster(), banner="SGE 8.1.9" if engine == "soge" else "OCS 9.2"))
    paper = offline_snapshot(engine=engine)
    assert (read.engine, read.queues, read.quotas, read.pes) == (
        engine,
        paper.queues,
        paper.quotas,
        paper.pes,
    )
