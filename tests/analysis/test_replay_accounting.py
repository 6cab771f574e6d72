"""The fast replay of accounting files gives the report of evaluating each job by itself."""

import itertools
import json
import os
import random
import signal
import subprocess
import time

import pytest

from jsvd.accounting.jobs import AccountingJobs
from jsvd.accounting.lines import Tally, read_runs
from jsvd.accounting.past import PastJobs
from jsvd.accounting.settings import meter_for
from jsvd.analysis import replay_accounting, replay_report
from jsvd.analysis.costs import Costs, LimitFinder
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.analysis.replay import Replay
from jsvd.analysis.replay_accounting import AccountingReplay
from jsvd.policy.facts import Facts
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.rig.accounting import GIB, START, record
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import ENV, JSVD, write_files
from tests.rig.policy import policy_of

DAY = time.strftime("%Y-%m-%d", time.localtime(START + 86400))
MOMENT = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(START + 40_017))
HEAD = f"""
[usage]
window = "1d"
[data]
hours = {{ ann = "Mon-Sun 08:00-18:00", bob = "Mon-Sun 10:30-10:45; Tue" }}
[lookup.names]
file = "names.txt"
max_age = "1h"
[[exception]]
rules = "*1"
users = ["ann"]
until = {MOMENT}
reason = "For now."
"""
FILES = {
    "names.txt": "bob\n",
    "site.py": "seen = []\ndef f(job, rule):\n seen.append(1)\n if len(seen) % 3 == 0: rule.reject('No.')",
}
# Each reads one more thing in which two jobs, or two moments, can differ.
RULES = [
    'default.l.h_rt = "1:00:00"',
    'default.l.h_vmem = "1G"',
    'when = "slots > 4"\nset.max_slots = 4',
    'when = "tasks > 3 or task_step > 1"\nreject = "{tasks} tasks."',
    "when = \"project == 'p' and group == 'lab'\"\naccept = true",
    "when = \"'root' in groups\"\nset.priority = -1",
    'when = "matches(name, \'*1\')"\ndefer = "Not {name}."',
    'when = "command == \'fit2\'"\nreject = "No."',
    'when = "params.N == \'sim1\'"\nreject = "No."',
    'when = "job_id % 7 == 0"\nset.account = "seventh"',
    'when = "\'x\' in args"\nreject = "No."',
    "when = \"stdout == 'a'\"\nset.hold = true",
    'when = "during(\'Mon-Sun 08:00-18:00\')"\ndefer = "At night."',
    f'when = "during(\'{DAY} 03:10-20:00\') and slots > 1"\nreject = "Not today."',
    'when = "during(data.hours[user])"\nset.reserve = true',
    f"when = \"end_of('Mon-Sun 08:00-18:00') > time('{DAY} 12:00')\"\nset.notify = true",
    f"when = \"now > time('{MOMENT}')\"\nset.rerun = true",
    f'when = "slots > 1"\nset.l.h_rt = "{{1 if now > time(\'{MOMENT}\') else 9000}}"',
    'when = "user in lookup.names"\nset.job_share = 3',
    'when = "1 / (slots - 1) > 0"\nnote = "Wide."',
    'use = "rate-limit"\nwith = { limit = 5, window = "3h" }',
    'when = "slots > 1"\nuse = "rate-limit"\nwith = { limit = 2, window = "3h", per = "name" }',
    'use = "bind"',
    'use = "right-size"\nwith.min_jobs = 2',
    'when = "past.jobs == 3"\nreject = "Three."',
    'when = "past.jobs > 1 and past.runtime < l.h_rt"\nset.l.h_rt = "{past.runtime}"',
    'when = "past.measured > 1"\nset.l.h_vmem = "{past.memory / slots}"',
    # The second rule reads the past of jobs other than those like the submitted one.
    'default.l.h_rt = 3600\n[[rule]]\nwhen = "past.jobs % 2 == 1"\nreject = "Odd."',
]
SITE_CODE = 'when = "slots > 1"\nuse = "site.py:f"\ntimeout = "2s"'


def random_policy(chance, rule, directory):
    rules = [
        rule,
        *chance.sample(RULES[:2], chance.randint(0, 2)),
        *chance.sample(RULES, chance.randint(0, 2)),
    ]
    chance.shuffle(rules)
    modes = [
        "enforce" if one is rule else chance.choice(["enforce"] * 4 + ["audit", "warn"]) for one in rules
    ]
    tables = (f'[[rule]]\nname = "r{at}"\nmode = "{modes[at]}"\n{one}\n' for at, one in enumerate(rules))
    write_files(directory, FILES | {"policy.toml": HEAD + "".join(tables)})
    return load_policy(directory / "policy.toml", BUILTINS)


def random_lines(chance, form):
    """A few requests, again and again, in bursts over three days, in the order of their ends."""
    kinds = [
        {
            "owner": chance.choice(["ann", "bob", "root"]),
            "requests": chance.choice(["", "h_rt=3600", "h_rt=7200", "h_rt=3600,h_vmem=1G", "h_vmem=8G"]),
            **chance.choice([{}, {"project": "p", "group": "lab"}]),
            **shape,
        }
        for shape in ({}, {}, {}, {"pe": "smp", "slots": 2}, {"pe": "smp", "slots": 8})
    ]
    kinds[:2] = {"owner": "ann"}, {"owner": "ann", "requests": "h_rt=3600"}
    runs, now = [], START
    for job in range(1, 151):
        now += chance.choice([0, 0, 1, 20, 900, 9000])
        name = chance.choice(["sim1", "sim2", "sim2", "fit2", "(hidden)"])
        kind, words = chance.choice(kinds), chance.choice(["", "", " x", " y"])
        for task in chance.choice([[0]] * 8 + [[0, 0], [1, 2, 3, 4], [2, 6]]):
            used = {"runtime": chance.choice([5, 400, 5000]), "maxvmem": chance.choice([0, 1, 3]) * GIB}
            line = record(
                form,
                job=job,
                task=task,
                name=name,
                submitted=now,
                status=(job % 9 == 0 and 1) or 0,
                **kind,
                **used,
            )
            if form == "ocs":
                fields = json.loads(line)
                typed = fields["submit_cmd_line"].replace("qsub", f"qsub -o {'ab'[job % 2]}") + words
                line = json.dumps(fields | {"submit_cmd_line": typed})
            runs.append((now + used["runtime"], line))
    return "\n".join(line for _, line in sorted(runs))


def one_at_a_time(replay, path):
    policy, findings, costs = replay.policy, replay.findings, Costs(replay.samples)
    limits, past = (
        LimitFinder(policy, policy.resources, None),
        PastJobs(meter_for(policy.usage, policy.resources), 86400),
    )
    unknown = list(read_runs(path.read_bytes(), Tally()))
    with AccountingJobs(policy.resources, policy.dialect) as jobs, OfflineEvaluator(policy) as evaluator:
        jobs.read(path)
        for job in jobs.ended():
            while unknown and unknown[0].ended < job.submitted:
                past.learn(unknown.pop(0))
            old = jobs.decisions(job)
            new, finding = replay.judge(evaluator, old, past.finder(job.submitted))
            findings.add(job.submitted, job.owner, job.job_id, finding, lambda both=(old, new): both)
            costs.add(job, finding.difference, tuple(limits.lowered(new[0], job.slots)))
    return replay.report() | {"cost": costs.data()}


def fast(replay, path, **options):
    with AccountingJobs(replay.policy.resources, replay.policy.dialect, for_past=bool) as jobs:
        jobs.read(path, **options)
        return AccountingReplay(replay, jobs).run(jobs.ended())


@pytest.mark.parametrize(
    ("seed", "rule"), list(enumerate([*RULES, *RULES, SITE_CODE])), ids=itertools.count()
)
def test_the_report_is_that_of_one_job_at_a_time(scratch, monkeypatch, seed, rule):
    chance = random.Random(seed + int(os.environ.get("JSVD_TEST_SEED", "0")))
    policy, path = random_policy(chance, rule, scratch), scratch / "accounting"
    path.write_text(random_lines(chance, "soge" if seed < len(RULES) else "ocs"))
    today, samples = START + 150_000, chance.choice([0, 2, 1000])
    expected = one_at_a_time(Replay(policy, Facts(today), True, samples), path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(1 + (seed % 3 > 0)))
    monkeypatch.setattr(replay_accounting, "BATCH_JOBS", chance.choice([7, 40]))
    monkeypatch.setattr(replay_accounting, "KEYS_KEPT", chance.choice([10, 1000, 1000]))
    monkeypatch.setattr(replay_report, "_MOST_GROUPS", chance.choice([2, 1000]))
    assert (expected["jobs"], expected["lookup_errors"]) == (150, {})
    assert fast(Replay(policy, Facts(today), True, samples), path, part_size=20_000) == expected


@pytest.mark.parametrize("form", ["soge", "ocs"])
def test_identical_requests_are_evaluated_once_for_each_state_of_a_window(scratch, monkeypatch, form):
    lines = (record(form, job=job, name=f"run{job}", submitted=START + 3600 * job) for job in range(1, 200))
    (scratch / "a").write_text("\n".join(lines))
    replay = Replay(policy_of((ROOT / "bench/twenty_rules.toml").read_text()), Facts(0), True, 0)
    judged, judge = [], replay.judge
    monkeypatch.setattr(replay, "judge", lambda *arguments: judged.append(1) or judge(*arguments))
    assert (fast(replay, scratch / "a")["differently_edited"], len(judged)) == (199, 2)


def live_processes(group):
    listed = subprocess.run(
        ["ps", "-e", "-o", "pgid=,stat="], capture_output=True, text=True, check=True
    ).stdout
    return sum(pgid == str(group) and state[0] != "Z" for pgid, state in map(str.split, listed.splitlines()))


@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
def test_an_interrupted_replay_leaves_no_process(scratch, how):
    """Its processes are stuck in their first job until the signal has been sent."""
    (scratch / "p.toml").write_text('[[rule]]\nwhen = "job_id > 0"\nreject = "No."')
    (scratch / "a").write_text("\n".join(record(job=job) for job in range(1, 2000)))
    program = """if True:
        import os, pathlib, time
        from jsvd.analysis.replay import Replay
        from jsvd.cli import main
        def judge(*arguments, judge=Replay.judge):
            pathlib.Path(f"started-{os.getpid()}").touch()
            while not os.path.exists("sent"):
                time.sleep(0.01)
            return judge(*arguments)
        Replay.judge, os.sched_getaffinity = judge, lambda pid: {0, 1}
        import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
        main("replay -c p.toml --accounting a".split())"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([JSVD[0], "-c", program], cwd=scratch, env=os.environ | ENV, **pipes) as child:
        try:
            wait_for(lambda: len(list(scratch.glob("started-*"))) == 2, "both first jobs")
            assert live_processes(child.pid) == 3
            os.killpg(child.pid, signal.SIGINT) if how == "Ctrl-C" else child.kill()
        finally:
            (scratch / "sent").touch()
        output = child.communicate(timeout=60)
    assert output == ("", "\nAborted!\n" if how == "Ctrl-C" else "")
    wait_for(lambda: not live_processes(child.pid), "its processes to end")
