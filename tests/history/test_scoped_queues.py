"""The queues of `-masterq` and `-scope`, in `jsvd log --queue` and in the metric by queue."""

from tests.history.tools import data
from tests.rig.daemon import running_daemon

JOBS = {
    1: {"q_hard": "a.q"},
    2: {"masterq": "a.q@n1", "slave_q_hard": "b.q@n2,c.q"},
    3: {"slave_q_hard": "c.q"},
    4: {"masterq": "b.q"},
}


def test_a_job_is_found_by_any_of_its_queues_and_counted_by_where_most_of_it_runs():
    with running_daemon("") as daemon:
        for job_id, queues in JOBS.items():
            daemon.verify(JOB_ID=job_id, pe_name="mpi", pe_min=4, pe_max=4, **queues)
        for queue, expected in {"a.q": [1, 2], "b.q": [2, 4], "c.q": [2, 3]}.items():
            assert sorted(job["job_id"] for job in data("log", "--queue", queue, daemon=daemon)) == expected
        for queue in ("a.q", "b.q", "c.q", "none"):
            assert daemon.metric("jsvd_queue_submissions_total", queue=queue) == 1
