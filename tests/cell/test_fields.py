"""Each writable field, set or removed by a policy, as a real Grid Engine then holds it."""

import shlex
from datetime import datetime

import pytest

from jsvd.job.fields import FIELDS
from tests.rig.cell import running_cell, shown_binding, shown_time
from tests.rig.daemon import running_daemon
from tests.rig.engine import ENGINE

SETTING = "ocs-9.0" if ENGINE.is_one_of("ocs-9.0") else "auto"  # 9.0 binds only if the policy names it
CHECKPOINTING = (
    "ckpt_name ck\ninterface userdefined\nckpt_command none\nmigr_command none\nrestart_command none\n"
    "clean_command none\nckpt_dir /tmp\nsignal none\nwhen sx\n"
)
# The action, qsub's options, a line of `qstat -j`, and its value (None: no such line).
CASES = [
    ("set.name = 'x'", "", "job_name", "x"),
    ("set.project = 'prj'", "", "project", "prj"),
    ("unset = 'project'", "-P prj", "project", None),
    ("set.account = '{group}.{user}'", "", "account", "root.root"),
    ("unset = 'account'", "-A z", "account", "sge"),
    ("set.cwd = '/tmp'", "", "cwd", "/tmp"),
    ("unset = 'cwd'", "-cwd", "cwd", None),
    ("set.binary = true", "", "job_type", "binary"),
    ("set.args = ['a', 'b c']", "job.sh x", "job_args", "a,b c"),
    ("set.args = '{args[:1]}'", "job.sh x y z", "job_args", "x"),
    ("set.shell_path = '/bin/sh'", "", "shell_list", "NONE:/bin/sh"),
    ("set.stdin = '/dev/null'", "", "stdin_path_list", "NONE:NONE:/dev/null"),
    ("set.stdout = '/tmp/a b'", "", "stdout_path_list", "NONE:NONE:/tmp/a b"),
    ("unset = 'stdout'", "-o x", "stdout_path_list", None),
    ("set.stderr = '/tmp/e'", "", "stderr_path_list", "NONE:NONE:/tmp/e"),
    ("set.merge_stderr = true", "", "merge", "y"),
    ("unset = 'merge_stderr'", "-j y", "merge", None),
    ("set.l.h_rt = '1h'", "-l h_vmem=2.5g", "hard resource_list", "h_vmem=2.5g,h_rt=3600"),
    ("set.l.mem_free = '{l.mem_free * 2}'", "-l mf=1.5G", "hard resource_list", "mem_free=3G"),
    ("unset = 'l.h_rt'", "-l h_rt=5", "hard resource_list", None),
    ("set.soft.arch = 'lx*'", "", "soft resource_list", "arch=lx*"),
    ("set.queues = 'all.q'", "", "hard_queue_list", "all.q"),
    ("unset = 'queues'", "-q all.q", "hard_queue_list", None),
    ("set.soft_queues = ['all.q']", "", "soft_queue_list", "all.q"),
    ("set.queues = 'all.q'", "-pe smp 2 -masterq *", "master hard queue_list", None),
    ("set.master_queues = ['all.q']", "-pe smp 2", "master hard queue_list", "all.q"),
    ("set = { pe = 'smp', slots = 4 }", "", "parallel environment", "smp range: 4"),
    ("set.slots = 3", "-pe smp 2", "parallel environment", "smp range: 3"),
    ("set.max_slots = 32", "-pe smp 4-", "parallel environment", "smp range: 4-32"),
    ("unset = 'pe'", "-pe smp 2-4", "parallel environment", None),
    ("set.binding = 'linear:2'", "", "binding", "set linear:2"),
    ("set.binding = 'env linear:2:0,1'", "", "binding", "env linear:2:0,1"),
    ("set.binding = 'pe striding:2:4'", "", "binding", "pe striding:2:4"),
    ("set.binding = 'linear:2'", "-binding striding:3:2:1,1", "binding", "set linear:2"),
    ("set.binding = 'linear:2'", "-binding explicit:0,0:1,1", "binding", "set linear:2"),
    ("unset = 'binding'", "-binding linear:1:1,1", "binding", "NONE"),
    ("set.task_limit = 3", "-t 1-10", "maximum concurrency", "3"),
    ("unset = 'task_limit'", "-t 1-10 -tc 2", "maximum concurrency", None),
    ("set.priority = -5", "", "priority", "-5"),
    ("set.priority = 0", "-p -5", "priority", None),
    ("set.job_share = 7", "", "jobshare", "7"),
    ("set.reserve = true", "", "reserve", "y"),
    ("set.reserve = false", "-R y", "reserve", None),
    ("set.advance_reservation = 1", "-l h_rt=60", "ar_id", "1"),
    ("set.hold = true", "", "state", "hqw"),
    ("set.hold = false", "-h", "state", "qw"),
    ("set.hold_jobs = ['array']", "", "jid_predecessor_list", "1"),
    ("set.hold_arrays = ['array']", "-t 1-4", "ja_ad_predecessor_list", "1"),
    ("set.start_after = '2037-12-02 18:00'", "", "execution_time", "Wed Dec  2 18:00:00 2037"),
    (
        "set.start_after = '{start_after + 60}'",
        "-a 203701021800",
        "execution_time",
        "Fri Jan  2 18:01:00 2037",
    ),
    ("unset = 'start_after'", "-a 203703021800", "execution_time", None),
    ("set.deadline = '2037-03-02 18:00'", "", "deadline", "Mon Mar  2 18:00:00 2037"),
    ("set.rerun = true", "", "restart", "y"),
    ("set.notify = true", "", "notify", "TRUE"),
    ("set.checkpoint = 'ck'", "", "checkpoint_object", "ck"),
    ("set.mail_when = 'be'", "-m s", "mail_options", "be"),
    ("set.mail_to = ['a@b', 'c@d']", "", "mail_list", "a@b,c@d"),
    ("set.validation = 'w'", "", "verify_suitable_queues", "1"),
    ("set.ac.k = 'v=w z'", "-ac a=b", "context", "a=b,k=v=w z"),
    ("unset = 'ac'", "-ac a=b", "context", None),
    ("set.env.A = 'b c,d'", "-v A=1", "env_list", "TERM=NONE,A=b c,d"),
    ("unset = 'env.*_TOKEN'", "-v A=1,GH_TOKEN=x", "env_list", "TERM=NONE,A=1"),
    ("set.params.t_max = 3", "-t 1-10", "job-array tasks", "1-3:1"),
]


@pytest.fixture(scope="module")
def site():
    with running_cell() as cell, running_daemon("") as daemon:
        cell.load("-Aprj", "name prj\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n")
        cell.load("-Ackpt", CHECKPOINTING)
        cell.must("qconf", "-au", "root", "deadlineusers,arusers")
        cell.must("qconf", "-mattr", "queue", "ckpt_list", "ck", "all.q")
        cell.start_execd()
        cell.must("qrsub", "-a", "203712010000", "-d", "1:0:0")
        cell.must("qmod", "-d", "all.q")
        cell.submit("-N", "array", "-t", "1-4", "job.sh")
        yield cell, daemon


@pytest.fixture(scope="module", params=["server", "client"])
def submit(request, site):
    cell, daemon = site
    cell.configure(jsv_url=daemon.shim if request.param == "server" else "none")

    def shown(action, options):
        daemon.load(f'[daemon]\nengine = "{SETTING}"\n[[rule]]\n{action}')
        words = shlex.split(options if "job.sh" in options else f"{options} job.sh")
        job = cell.submit(*["-jsv", daemon.shim] * (request.param == "client"), *words)
        state = next(row[4] for row in map(str.split, cell.must("qstat").splitlines()) if row[0] == job)
        return cell.show(job) | {"state": state}

    return shown


@pytest.mark.not_on("ocs", reason="its qstat has other words")
@pytest.mark.parametrize(("action", "options", "line", "value"), CASES)
def test_an_edit_appears_in_qstat(submit, action, options, line, value):
    assert submit(action, options).get(line) == value


OCS_LINES = {"master hard queue_list": "master_hard_queue_list", "maximum concurrency": "task_concurrency"}


def applies_to_ocs(action, options, line, value):
    if line == "binding":
        if ENGINE.is_one_of("ocs-9.0"):
            return "explicit" not in options
        return (options, value) == ("", "set linear:2")
    return line != "job_type"  # its qstat does not show -b


@pytest.mark.not_on("soge", reason="its qstat has other words")
@pytest.mark.parametrize(("action", "options", "line", "value"), [c for c in CASES if applies_to_ocs(*c)])
def test_an_edit_appears_in_the_qstat_of_ocs(submit, action, options, line, value):
    job = submit(action, f"{options} -q all.q" if line == "binding" else options)
    if line == "ja_ad_predecessor_list" and ENGINE.name != "ocs-9.2":  # these show only the name asked for
        line, value = f"{line} (req)", "array"
    shown = job.get(OCS_LINES.get(line, line))
    if line == "binding" and value == "NONE":
        value = "set linear:1:1,1"  # on 9.0 a binding is never removed
    if value is None:
        assert shown is None or (line, shown) == ("priority", "0")
    elif line in ("execution_time", "deadline"):
        assert shown_time(shown) == datetime.strptime(value, "%a %b %d %H:%M:%S %Y")
    elif line in ("hard resource_list", "env_list"):  # it sorts the one, and may have no TERM in the other
        assert {*shown.split(","), "TERM=NONE"} == {*value.split(","), "TERM=NONE"}
    else:
        assert shown == (shown_binding(2) if value == "set linear:2" else value)


def test_every_writable_field_has_a_case():
    actions = " ".join(case[0] for case in CASES).replace("{ pe", "set.pe")
    writable = [name for name, field in FIELDS.items() if field.write or field.kind == "table"]
    assert [name for name in writable if f"set.{name}" not in actions] == []
