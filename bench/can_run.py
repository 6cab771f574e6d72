"""`can-run` on 5,000 hosts of 20 kinds, 20 queues and 200 quota rules: its time, its pauses and its memory.

No qmaster here can have 5,000 hosts, so scripts stand in for its client programs and print a generated
cluster. Everything that reads them is real: `jsvd snapshot`, the daemon and its child.
"""

import itertools
import os
import re
import statistics
import time
from pathlib import Path

from bench.report import figure, section
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.cluster.snapshot import load_snapshot
from jsvd.policy.facts import Facts
from tests.rig.common import descendants, open_directory, wait_for
from tests.rig.daemon import jsvd, running_daemon
from tests.rig.large_cluster import QUEUES, RULES_IN_SET, USERS, large_cluster, large_jobs
from tests.rig.offline_cluster import FakeCell, offline_snapshot
from tests.rig.policy import draft_of, policy_of
from tests.rig.random_cluster import qsub_args

JOBS = 5000
REFRESHES = 8
RULE = '[[rule]]\nname = "fit"\nuse = "can-run"\n'
QCONF = """#!/bin/sh
cd "$SGE_ROOT/answers"
[ $# = 1 ] && exec cat "qconf.$1"
files=
while [ $# -gt 0 ]; do files="$files qconf.$1.$2"; shift 2; done
exec cat $files
"""
REPORT = '#!/bin/sh\nexec cat "$SGE_ROOT/answers/${0##*/}.$1"\n'


def _write_cell(root):
    """Write the stand-in programs and their output. Returns the environment in which jsvd finds them."""
    answers = FakeCell(large_cluster()).answers
    counts = {"used": 1000, "available": 1000, "total": 2000, "temp_disabled": 0, "manual_intervention": 0}
    slots = "".join(f"<{tag}>{count}</{tag}>" for tag, count in counts.items())
    answers["qstat -g"] = "".join(
        f"<cluster_queue_summary><name>q{n}</name>{slots}</cluster_queue_summary>" for n in range(QUEUES)
    )
    answers["qstat -u"] = "".join(
        f"<job_list><JB_owner>user{n % 500}</JB_owner><queue_name>q{n % QUEUES}@node</queue_name></job_list>"
        for n in range(20000)
    )
    answers["qquota -u"] = "".join(
        f"<qquota_rule name='set{number}/{RULES_IN_SET}'><users>user{user}</users>"
        f"<limit resource='slots' limit='{2000 + number}' value='{user}'/></qquota_rule>"
        for number in range(0, 20, 4)
        for user in range(0, USERS, 4)
    )
    cluster = offline_snapshot(large_cluster())
    answers["qstat -f"] = "".join(
        f"<Queue-List><name>{queue.name}@{host}</name><slots_used>{n % 8}</slots_used>"
        f"<slots_resv>0</slots_resv><slots_total>{queue.slots}</slots_total></Queue-List>"
        for queue in cluster.queues.values()
        for n, host in enumerate(queue.hosts)
    )
    answers["qhost -F"] = "".join(
        f"<host name='{host}'><resourcevalue name='slots' dominance='hc'>{n % 8}</resourcevalue>"
        f"<resourcevalue name='mem_free' dominance='hl'>{n / 100:.3f}G</resourcevalue></host>"
        for n, host in enumerate(cluster.hosts)
    )
    for directory in ("answers", "bin", "default/common"):
        (root / directory).mkdir(parents=True)
    for name, text in answers.items():
        (root / "answers" / name.replace(" ", ".")).write_text(text)
    for program, script in {"qconf": QCONF, "qstat": REPORT, "qhost": REPORT, "qquota": REPORT}.items():
        (root / "bin" / program).write_text(script)
        (root / "bin" / program).chmod(0o755)
    (root / "default/common/bootstrap").write_text("ignore_fqdn true\n")
    return {"SGE_ROOT": str(root), "SGE_CELL": "default", "PATH": f"{root}/bin:{os.environ['PATH']}"}


def _evaluations(snapshot, text):
    """Sorted seconds for each job under a policy, and how many jobs it rejected."""
    policy, seconds, rejected = policy_of(text), [], 0
    with OfflineEvaluator(policy) as evaluator:
        for job in large_jobs(JOBS):
            draft = draft_of([*qsub_args(job), "job.sh"], policy.resources, user=job.user, group=job.group)
            facts = Facts(time.time(), (job.group,), cluster=snapshot)
            start = time.perf_counter()
            decision = evaluator.decide(draft, facts)
            seconds.append(time.perf_counter() - start)
            rejected += decision.verdict == "reject"
    return sorted(seconds), rejected


def _peak_megabytes(pid):
    try:
        return int(re.search(r"VmHWM:\s*(\d+)|$", Path(f"/proc/{pid}/status").read_text())[1] or 0) / 1024
    except OSError:
        return 0


def _under_refreshes(env):
    """The slowest verdict in each refresh, in a quiet second and after a reload; and the peak memory."""
    calm = f'[cluster]\nrefresh = "9m"\nusage_refresh = "9m"\n{RULE}'
    with running_daemon(calm, env=env) as daemon:
        memory, runtimes = 0.0, itertools.cycle(range(60, 1060))  # so that each job is evaluated

        def age():
            return client.control("status")[1]["cluster"]["age"]

        def slowest(done):
            nonlocal memory
            worst = 0.0
            while not done():
                for _ in range(50):
                    start = time.perf_counter()
                    client.verify(USER="user1", GROUP="group1", l_hard=f"h_rt={next(runtimes)}")
                    worst = max(worst, time.perf_counter() - start)
                pids = [daemon.process.pid, *descendants(daemon.process.pid)]
                memory = max(memory, sum(map(_peak_megabytes, pids)))
            return worst

        def in_a_second():
            end = time.time() + 1
            return slowest(lambda: time.time() > end)

        def in_a_refresh():
            taken = time.time() - age()
            return slowest(lambda: time.time() - age() > taken + 0.2)

        def after_a_reload():
            daemon.load(calm)
            return in_a_second()

        with daemon.connect() as client:
            wait_for(age, "the first snapshot", 120)
            time.sleep(3)  # for the usage, which is read next
            quiet = [in_a_second() for _ in range(REFRESHES)]
            reloaded = [after_a_reload() for _ in range(REFRESHES)]
            daemon.load(f'[cluster]\nrefresh = "0.1s"\nusage_refresh = "0.1s"\n{RULE}')
            time.sleep(1)  # for that reload's own pause, which is measured above
            busy = [in_a_refresh() for _ in range(REFRESHES)]
        return busy, quiet, reloaded, memory


def run() -> None:
    with open_directory() as root:
        env = _write_cell(root)
        saved = jsvd("snapshot", root / "cluster.json", env=env)
        assert saved.returncode == 0, saved.stderr
        snapshot = load_snapshot(root / "cluster.json")
        seconds, rejected = _evaluations(snapshot, RULE)
        simple, _ = _evaluations(None, '[[rule]]\nname = "week"\nwhen = "l.h_rt > \'7d\'"\nreject = "No."\n')
        busy, quiet, reloaded, memory = _under_refreshes(env)
    rules = sum(len(quota.rules) for quota in snapshot.quotas.values())
    size = f"{len(snapshot.hosts):,} hosts of {len(snapshot.kinds)} kinds, {len(snapshot.queues)} queues"
    section(f"can-run on {size} and {rules} quota rules, for {JOBS:,} different jobs")
    median = statistics.median(seconds)
    figure("jobs rejected", 100 * rejected / JOBS, "%")
    figure("the rule, median", median * 1e6, "µs", at_most=500)
    figure("the rule, 99th percentile", seconds[JOBS * 99 // 100] * 1e3, "ms", at_most=5)
    figure("the median against a one-line rule's", median / statistics.median(simple), "times")
    figure(f"slowest verdict in a refresh, median of {REFRESHES}", statistics.median(busy) * 1e3, "ms")
    figure("slowest verdict in any refresh", max(busy) * 1e3, "ms", at_most=20)
    figure("slowest verdict without refreshes", max(quiet) * 1e3, "ms")
    figure(f"slowest verdict after a reload, median of {REFRESHES}", statistics.median(reloaded) * 1e3, "ms")
    figure("memory of the daemon and its children, peak", memory, "MB", at_most=250)
