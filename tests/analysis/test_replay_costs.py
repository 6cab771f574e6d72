"""What `replay --accounting` says that a policy would have cost."""

import os
import re
from datetime import datetime

import click
import pytest

from tests.history.tools import data, run, text
from tests.rig.accounting import GIB, START, record

TRIM = """[usage]\n[[rule]]\nname = "trim"\nwhen = "past.jobs >= 2"\nset.l.h_rt = "{2 * past.runtime}"\n"""


@pytest.fixture
def replayed(scratch):
    def replay(policy, lines, *options, how=data):
        (scratch / "p.toml").write_text(policy)
        (scratch / "a").write_text("\n".join(lines))
        return how("replay", "-c", scratch / "p.toml", "--accounting", scratch / "a", *options)

    return replay


def rule(name, *lines):
    return "\n".join(["[[rule]]", f'name = "{name}"', *lines, ""])


def limits(report):
    return {(row["rule"], row["resource"]): (row["jobs"], row["killed"]) for row in report["cost"]["limits"]}


def test_refused_core_hours_count_each_task_and_rerun_and_a_parallel_job_once(replayed):
    policy = rule("wide", 'when = "slots > 1"', 'reject = "No."')
    policy += rule("bob", "when = \"user == 'bob'\"", 'reject = "No."')
    policy += rule("arrays", 'when = "tasks > 1"', 'defer = "Later."') + rule("rest", "accept = true")
    mpi = {"job": 1, "owner": "bob", "pe": "mpi", "slots": 8}
    lines = [record(**mpi, pe_task="1.n1"), record(**mpi), record(job=4, runtime=1800)]
    lines += [*(record(job=2, task=task) for task in (1, 2, 3)), *[record(job=3, owner="bob")] * 2]
    cost = replayed(policy, lines)["cost"]
    assert (cost["core_hours"], cost["rejected_core_hours"], cost["deferred_core_hours"]) == (13.5, 10, 3)
    assert [tuple(row.values()) for row in cost["refusals"]] == [
        ("bob", 2, 10, 0),
        ("wide", 1, 8, 0),
        ("arrays", 1, 0, 3),
    ]
    shown = click.unstyle(replayed(policy, lines, how=text))
    assert "Of 13.5 core-hours, the policy would have rejected 10 (74.1%) and deferred 3 (22.2%)." in shown
    assert re.search(r"\nwide +1 +8 +59.3%", shown)


@pytest.mark.parametrize("form", ["soge", "univa", "ocs"])
def test_a_job_is_killed_if_it_used_more_than_its_slots_share(replayed, form):
    policy = rule("cut", 'set.l.h_vmem = "2G"')
    asked = {"requests": "h_vmem=4G", "pe": "smp", "slots": 4}
    used = {1: 8 * GIB, 2: 8 * GIB + 1, 3: 0}
    lines = [record(form, job=job, maxvmem=amount, **asked) for job, amount in used.items()]
    lines += [record(form, job=4, task=task, maxvmem=task * GIB, status=task - 1) for task in (1, 3)]
    lines += [record(form, job=5, requests="h_vmem=1G", maxvmem=3 * GIB)]  # its limit is raised
    report = replayed(policy, lines)
    (row,) = report["cost"]["limits"]
    assert (row["jobs"], row["unmeasured"], row["killed"], row["killed_ended_well"]) == (4, 1, 2, 1)
    assert (report["cost"]["killed_job_ids"], report["cost"]["killed_core_hours"]) == ([2, 4], 6)
    sample = row["samples"][1]
    assert (sample["limit"], sample["used"]) == (2 * GIB, 3 * GIB)
    assert datetime.fromisoformat(sample["time"]).timestamp() == START
    shown = click.unstyle(replayed(policy, lines, how=text))
    assert re.search(r"cut \(h_vmem\) +4 +2 +66.7% +1 +6", shown)
    assert "used 3G; its limit would be 2G" in shown and "leaves out 1 job with no reading" in shown


def test_a_kill_counts_under_the_last_rule_that_lowered_the_limit_and_once_in_all(replayed):
    policy = rule("first", "set.l.h_rt = 3000") + rule("second", "set.l.h_rt = 1000", "set.l.h_cpu = 100")
    policy += rule("third", "set.l.h_rt = 2000", 'set.l.mem_free = "1M"')
    policy += rule("trial", 'mode = "audit"', "set.l.s_rt = 5")
    report = replayed(policy, [record(requests="h_rt=7200")])
    assert limits(report) == {("second", "h_rt"): (1, 1), ("second", "h_cpu"): (1, 1)}
    assert report["cost"]["killed"] == 1


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (rule("r", "set.slots = 2"), {("r", "h_vmem"): (1, 1)}),
        (rule("r", "set.slots = 8", 'set.l.h_vmem = "512M"'), {}),
        (rule("r", 'set.l.h_vmem = "512M"', 'reject = "No."'), {}),
        ('mode = "audit"\n' + rule("r", 'set.l.h_vmem = "512M"'), {}),
        ('usage.measure = "rss"\n' + rule("r", 'set.l.h_vmem = "512M"'), {("r", "h_vmem"): (1, 0)}),
        ("usage.per_slot = false\n" + rule("r", 'set.l.h_vmem = "900M"'), {("r", "h_vmem"): (1, 1)}),
        (rule("r", 'set.l.h_rss = "1M"'), {}),
        (
            'usage = { memory = "h_rss", measure = "rss" }\n' + rule("r", 'set.l.h_rss = "1M"'),
            {("r", "h_rss"): (1, 1)},
        ),
        (rule("r", "set.l.h_rt = 0"), {("r", "h_rt"): (1, 1)}),
        (rule("r", 'set.l.h_rt = "INFINITY"'), {}),
    ],
)
def test_what_counts_as_a_limit(replayed, policy, expected):
    line = record(requests="h_vmem=1G", pe="smp", slots=4, maxvmem=3 * GIB, rss=GIB)
    assert limits(replayed(policy, [line])) == expected


def test_past_knows_only_the_jobs_that_had_ended_when_a_job_was_submitted(replayed):
    # By job: its submission and run time. In the file, 3 stands after two jobs that it cannot know of.
    times = {1: (0, 100), 2: (0, 200), 3: (150, 5000), 4: (200, 10), 5: (201, 401), 6: (9000, 9000)}
    lines = [
        record(job=job, requests="h_rt=36000", submitted=START + at, wait=0, runtime=runtime)
        for job, (at, runtime) in sorted(times.items(), key=lambda item: sum(item[1]))
    ]
    report = replayed(TRIM, lines)
    assert (report["job_ids"]["differently_edited"], report["cost"]["killed_job_ids"]) == ([5, 6], [5])
    assert [sample["edits"][0]["now"] for sample in report["samples"]] == ["0:06:40", "2:46:40"]
    since = f"{datetime.fromtimestamp(START + 8000):%Y-%m-%d %H:%M}"
    assert replayed(TRIM, lines, "--since", since)["job_ids"]["differently_edited"] == [6]
    short = TRIM.replace("[usage]", '[usage]\nwindow = "1h"')
    assert replayed(short, lines)["job_ids"]["differently_edited"] == [5]


def test_a_file_that_cannot_be_read_is_named_and_passed_over(replayed):
    unreadable = "/proc/self/mem"  # even for root
    report = replayed(rule("r", "accept = true"), [record()], unreadable)
    cause = f"the file cannot be read ({os.strerror(5)})"
    assert (report["jobs"], report["skipped"]) == (
        1,
        [{"cause": cause, "lines": 1, "first": [f"{unreadable}:1"]}],
    )
    assert report["unreadable"] == [{"file": unreadable, "cause": os.strerror(5)}]
    done = replayed(rule("r", "accept = true"), [record()], unreadable, "--json", how=run)
    assert (done.exit_code, f"the figures leave out {unreadable}" in done.stderr) == (0, True)
    done = replayed(rule("r", "accept = true"), [], unreadable, how=run)
    assert (done.exit_code, f"Cannot read {unreadable}" in done.stderr) == (2, True)


@pytest.mark.parametrize(("months", "labels"), [(5, 5), (6, 2)])
def test_the_page_labels_each_period_only_if_the_labels_fit_a_phone(replayed, scratch, months, labels):
    lines = [record(job=1 + n, submitted=START + (10 + 31 * n) * 86400) for n in range(months)]
    replayed(rule("r", "accept = true"), lines, "--html", scratch / "page")
    assert len(re.findall(r"<small>2026-\d\d</small>", (scratch / "page").read_text())) == labels
