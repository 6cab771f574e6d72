"""`qwhy` and `annotate` on a real cell with an admin user, for ordinary users who cannot reach the socket."""

import contextlib
import json
import re
import shutil
import signal
import socket

import pytest

from bench.submitting import compiled
from tests.rig.accounts import accounts
from tests.rig.cell import running_cell
from tests.rig.common import ROOT, open_directory, wait_for
from tests.rig.daemon import running_daemon, write_files
from tests.rig.shim import install_shim

ADMIN, ANN, BOB = "sgeadmin", "fzann", "fzbob"
DAEMON = "[daemon]\nannotate = true\n"
RULES = """
[[rule]]
name = "cap"
when = "l.h_vmem > '64G'"
set.l.h_vmem = "64G"
note = "We can't give 100%s, sorry."

[[rule]]
name = "week"
when = "l.h_rt > '168:00:00'"
reject = "At most a week."

[[rule]]
name = "no-holds"
when = "hold"
set.hold = false

[[rule]]
name = "talkative"
when = "name == 'long'"
each = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]
note = "Note {item}: {args}."
"""
CLIENT = (
    DAEMON
    + """
[[rule]]
name = "local"
default.l.h_vmem = "100G"

[[rule]]
name = "no-x"
when = "name == 'x'"
reject = "Not from this host."
"""
)
CAPPED = "Rule cap:\n  changed the memory limit (-l h_vmem) from 100G to 64G\n"
NOTE = "  notes: We can't give 100%s, sorry.\n"
shells = pytest.mark.parametrize("shell", ["dash", "bash"])


@pytest.fixture(scope="module")
def cell():
    with accounts(), running_cell(ADMIN) as started:
        shutil.copy(ROOT / "qwhy", started.root)
        started.start_execd()
        yield started


@pytest.fixture(scope="module")
def server(cell):
    with running_daemon(DAEMON + RULES, cell=cell) as started:
        shutil.chown(started.directory, ADMIN)
        started.directory.chmod(0o700)
        yield started


@pytest.fixture
def daemon(cell, server):
    server.load(DAEMON + RULES)
    yield server
    cell.clear()


def qwhy(cell, *args, shell="dash", user=ANN, **options):
    return cell.run(shell, cell.root / "qwhy", *args, user=user, **options)


def submit(cell, *args, user=ANN):
    """A job that stays in the queue."""
    return cell.submit("-a", "203701010000", *args, user=user)


def waiting(cell):
    """The state of each job."""
    return [line.split()[4] for line in cell.must("qstat", "-u", "*").splitlines()[2:]]


@shells
def test_qwhy_explains_a_job_by_its_id_and_the_last_submission(cell, daemon, shell):
    assert cell.run("test", "-e", daemon.socket, user=ANN).returncode == 1
    job = submit(cell, "-l", "h_vmem=100G", "-t", "1-3", "job.sh")
    done = qwhy(cell, f"{job}.1-3:1", shell=shell)
    assert (done.returncode, done.stderr) == (0, "")
    assert CAPPED + NOTE in done.stdout
    assert daemon.command("why", job).stdout.startswith(done.stdout)
    assert cell.qsub("-l", "h_rt=200:00:00", "job.sh", user=ANN).returncode == 1
    submit(cell, "job.sh", user=BOB)
    for _ in range(2):  # a question is not a submission
        done = qwhy(cell, shell=shell)
        assert done.returncode == 0 and "Rule week:\n  rejected the job: At most a week.\n" in done.stdout
    assert len(set(cell.job_ids())) == 2


@shells
@pytest.mark.parametrize("user", [ANN, "root"])
def test_anothers_job_looks_like_one_that_does_not_exist(cell, daemon, shell, user):
    job = submit(cell, "job.sh", user=BOB)
    for number in (job, "9999999"):
        done = qwhy(cell, number, shell=shell, user=user)
        expected = (1, f"There is no job {number} of yours in jsvd's history.\n", "")
        assert (done.returncode, done.stdout, done.stderr) == expected
    assert qwhy(cell, shell=shell, user="fzcat").returncode == 1


@shells
def test_check_judges_the_job_as_qsub_really_sends_it(cell, daemon, shell):
    write_files(cell.work, {"big.sh": "#$ -l h_vmem=100G\n#$ -ac own=1\n", "options": "-clear -sc b=2\n"})
    before = daemon.status()["submissions"]
    done = qwhy(cell, "--check", "-pe", "smp", "2", "big.sh", "-h", "two words", "$(id)", shell=shell)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith('The job "big.sh" would be accepted, with changes.\n')
    assert "qsub -pe smp 2 -l h_vmem=100G -ac own=1 big.sh -h 'two words' '$(id)'\n" in done.stdout
    assert CAPPED in done.stdout and "no-holds" not in done.stdout
    write_files(cell.work, {"held.sh": "#$ -N held -h\n", "later.sh": "#$ -a 203001020304\ndu -h\n"})
    for held in (["-h", "job.sh"], ["held.sh"]):
        assert "Rule no-holds:" in qwhy(cell, "--check", *held, shell=shell).stdout
    assert "  qsub -a 203001020304.00 later.sh\n" in qwhy(cell, "--check", "later.sh", shell=shell).stdout
    done = qwhy(cell, "--check", "-@", "options", "-sync", "y", "-l", "h_rt=200:0:0", "big.sh", shell=shell)
    assert done.returncode == 1 and "At most a week." in done.stdout and "h_vmem" not in done.stdout
    done = cell.run("sh", "-c", f"{shell} ../qwhy --check -N piped <big.sh", user=ANN)
    assert done.returncode == 0 and CAPPED in done.stdout
    done = qwhy(cell, "--check", "-q", "no.q", "job.sh", shell=shell)
    assert done.returncode == 1 and 'unknown queue "no.q"' in done.stderr
    assert cell.job_ids() == [] and daemon.status()["submissions"] == before


@shells
@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["--usage"], "This jsvd has no usage report."),
        (["job.sh"], "Usage: qwhy [JOB_ID]"),
        (["1,x=\x1b[2J"], "1,x=?[2J is not a job id"),
        (["9" * 30], "Ask with `qwhy [JOB_ID]`"),
        (["--check"], "needs the arguments"),
        (["--check", "-l"], "-l lacks a value"),
        (["--check", "-adds", "a", "b", "c", "job.sh"], "does not know the qsub option -adds"),
        (["--check", "-verify", "job.sh"], "shows the job to no JSV"),
        (["--check", "-w", "v", "job.sh"], "shows the job to no JSV"),
        (["--check", "verify.sh"], "shows the job to no JSV"),
    ],
)
def test_what_has_no_answer_says_why(cell, server, shell, args, advice):
    write_files(cell.work, {"verify.sh": "#$ -verify\n"})
    done = qwhy(cell, *args, shell=shell)
    assert (done.returncode, done.stdout) == (2, "") and advice in done.stderr
    assert cell.job_ids() == []


@shells
def test_a_check_that_never_reaches_qmaster_is_no_refusal(cell, shell):
    with socket.socket() as closed, open_directory() as programs:
        closed.bind(("127.0.0.1", 0))
        env = {"SGE_QMASTER_PORT": str(closed.getsockname()[1])}
        done = qwhy(cell, "--check", "job.sh", shell=shell, env=env)
        assert done.returncode == 2 and "qmaster cannot be reached" in done.stderr
        write_files(programs, {"qsub": "#!/bin/sh\nkill $$\n"})
        done = qwhy(cell, "--check", "job.sh", shell=shell, env={"PATH": f"{programs}:{cell.env['PATH']}"})
        assert done.returncode == 2 and "jsvd did not answer" in done.stderr


def test_a_hold_in_the_real_home_cannot_cancel_the_only_guard(cell):
    """qsub ignores $HOME. Test runs share their users, so the entry is a stand-in's, and so is qsub."""
    with open_directory() as home:
        getent = f"#!/bin/sh\necho {ANN}:x:1:1::{home}:/bin/sh\n"
        write_files(home, {".sge_request": "-h\n", "getent": getent, "qsub": '#!/bin/sh\necho "given $*"\n'})
        env = {"PATH": f"{home}:{cell.env['PATH']}"}
        done = qwhy(cell, "--check", "-a", "202001010000", "job.sh", env=env)
    assert "given -a 202001010000 -a 203712150000 -ac jsvd_ask=check-held " in done.stderr


@pytest.mark.parametrize(
    "question", ["jsvd_ask", "jsvd_ask=%n%s\t\x1b", "jsvd_ask=" + "7" * 100_000], ids=len
)
def test_a_malformed_or_huge_question_is_told_how_to_ask(cell, daemon, question):
    done = cell.qsub("-ac", question, "job.sh", user=ANN)
    assert done.returncode == 1 and "Ask with `qwhy [JOB_ID]`" in done.stderr and len(done.stderr) < 400
    assert cell.job_ids() == []


@shells
def test_users_text_stays_text_and_a_long_answer_is_cut_at_a_lines_end(cell, daemon, shell):
    text = "%s%n%% \x1b[2J\t- \\n $(id) é \udce9 (end of answer %%) " + "y" * 800
    job = submit(cell, "-N", "long", "job.sh", text)
    shown = text.replace("\x1b", r"\x1b").replace("\t", r"\t").replace("\udce9", r"\xe9")
    lines = qwhy(cell, job, shell=shell).stdout.splitlines()
    notes = [line for line in lines if line.startswith("  notes:")]
    assert 5 < len(notes) < 12 and notes == [f"  notes: Note {n + 1}: {shown}." for n in range(len(notes))]
    assert lines[-2:] == [notes[-1], "(The answer is cut here, because Grid Engine carries no more.)"]
    context = cell.show(job)["context"]
    assert context.startswith(r"jsvd=talkative notes: Note 1: %s%n%% \x1b[2J") and len(context) <= 505


def test_why_and_an_answer_end_with_the_jobs_present_state(cell, daemon):
    job = submit(cell, "job.sh")
    ending = r"(?s).*\n\nIts state at [-0-9: ]{19}:\n  It waits for its start time, 2037-01-01 00:00:00.\n"
    assert re.fullmatch(ending, daemon.command("why", job).stdout)
    assert json.loads(daemon.command("why", job, "--json").stdout)["state"]["state"] == "delayed"
    assert "Its state" not in qwhy(cell, job).stdout
    daemon.load(f'[scan]\nevery = "10s"\n{DAEMON}{RULES}')
    wait_for(lambda: re.fullmatch(ending, qwhy(cell, job).stdout), "a scan")
    cell.qsub("-l", "h_rt=200:00:00", "job.sh", user=ANN)
    assert "Its state" not in qwhy(cell).stdout + daemon.command("why", "--user", ANN).stdout


def test_questions_are_answered_in_audit_mode_and_during_a_drain(cell, daemon):
    daemon.load(f'mode = "audit"\n{DAEMON}{RULES}')
    job = submit(cell, "-l", "h_vmem=100G", "-ac", "jsvd=forged", "job.sh")
    assert "context" not in cell.show(job)
    assert "would have changed the memory limit" in qwhy(cell).stdout
    assert qwhy(cell, "--check", "-l", "h_rt=200:0:0", "job.sh").returncode == 0
    assert daemon.command("drain", "on", "--message", "New disks.").returncode == 0
    try:
        assert qwhy(cell, job).returncode == 0
        done = qwhy(cell, "--check", "job.sh")
        assert done.returncode == 1 and "New disks." in done.stdout
    finally:
        assert daemon.command("drain", "off").returncode == 0
    assert cell.job_ids() == [job]


ANNOTATION = "jsvd=cap: l.h_vmem = 64G (was 100G) | cap notes: We can\u2019t give 100%s; sorry."


def test_the_annotation_shows_in_qstat_and_leaves_terse_drmaa_and_the_jobs_own_context_alone(cell, daemon):
    big = ("-a", "203701010000", "-l", "h_vmem=100G")
    job = cell.must("qsub", "-terse", *big, "job.sh", user=ANN)
    assert job.rstrip("\n").isdigit() and cell.show(job.strip())["context"] == ANNOTATION
    job = cell.must(compiled(cell, "submit"), 1, f"{' '.join(big)} -b y -ac a=1", user=ANN).split()[1]
    assert cell.show(job)["context"] == f"{ANNOTATION},a=1"
    for own, annotates in [
        (["a=1,b=x y", "c"], True),
        (["a=b=c", "d=it's"], True),
        (["a=it's", "b=2"], False),
        (['a="x,y"'], False),
        (["a=x  y"], False),
        (["a=" + "z" * 9000], False),
    ]:
        options = [word for entry in own for word in ("-ac", entry)]
        plain, capped = (cell.show(submit(cell, *more, *options, "job.sh")) for more in ((), big[2:]))
        assert capped["context"] == f"{ANNOTATION}," * annotates + plain["context"]
        assert capped["hard resource_list"] == "h_vmem=64G"


def test_an_annotation_cannot_be_forged(cell, daemon):
    for forged in ("jsvd=approved", " jsvd =approved", "jsvd"):
        assert "context" not in cell.show(submit(cell, "-ac", forged, "job.sh"))
    job = submit(cell, "-ac", "a=1,jsvd=approved", "-l", "h_vmem=100G", "job.sh")
    assert cell.show(job)["context"] == f"{ANNOTATION},a=1"
    job = submit(cell, "-ac", "jsvd=client JSV: approved", "job.sh")
    assert cell.show(job)["context"] == "jsvd=a client JSV claims to have acted on it (see qwhy)"


def test_a_client_jsv_with_its_own_daemon_passes_questions_on_and_its_changes_show_as_a_claim(cell, daemon):
    claim = "claims that it did this first, which jsvd cannot confirm:\n  local: l.h_vmem = 100G\n"
    with running_daemon(CLIENT) as client:
        defaults = cell.root / "default/common/sge_request"
        defaults.write_text(f"-jsv {client.shim}\n")
        try:
            job = submit(cell, "job.sh")
            answers = [qwhy(cell, *args) for args in ([job], [], ["--check", "-ac", "a=1", "job.sh"])]
            refused = qwhy(cell, "--check", "-N", "x", "job.sh")
        finally:
            defaults.unlink()
        assert client.status()["submissions"] == 1
    for done in answers:
        assert done.returncode == 0 and claim in done.stdout and CAPPED in done.stdout
        assert "jsvd=" not in done.stdout and "no-holds" not in done.stdout
    assert refused.returncode == 1 and "The client JSV checked it" in refused.stdout
    assert cell.job_ids() == [job]


@contextlib.contextmanager
def unanswered(cell, daemon, how):
    """Set up one way in which a question gets no answer."""
    with open_directory() as directory:
        if how == "questions = false":
            daemon.load(f"{DAEMON}questions = false\n{RULES}")
        elif how == "jsv_url none":
            cell.configure(jsv_url="none")
        else:
            cell.configure(jsv_url=install_shim(directory, socket=directory / "none", on_failure=how))
        try:
            yield
        finally:
            cell.configure(jsv_url=daemon.shim)


def assert_nothing_ran(cell, mark):
    """A later job runs to its end, so the scheduler has had its chance."""
    cell.must("qsub", "-sync", "y", "-b", "y", "-o", "/dev/null", "-j", "y", "true", user=BOB)
    assert not mark.exists()
    assert f":{ANN}:" not in _accounting(cell) and f'"{ANN}"' not in _accounting(cell)


def _accounting(cell):
    path = cell.root / "default/common/accounting"
    return path.read_text() if path.exists() else ""


@pytest.mark.parametrize("how", ["defer", "accept", "jsv_url none", "questions = false"])
def test_with_no_answer_no_job_runs_and_none_is_left(cell, daemon, how):
    mark = cell.work / "ran"
    scripts = {"plain.sh": "", "twice.sh": "#$ -h\n#$ -h -a 202001010000"}
    write_files(cell.work, {name: f"{text}\ntouch {mark}\n" for name, text in scripts.items()})
    with unanswered(cell, daemon, how):
        for shell, line in [
            ("dash", ""),
            ("bash", ""),
            ("dash", "--check -clear -sync y -now y -dc jsvd_ask plain.sh"),
            ("bash", "--check -t 1-3 -sc a=1 plain.sh"),
            ("dash", "--check -w w -l arch=none plain.sh"),
            ("dash", "--check twice.sh"),
        ]:
            done = qwhy(cell, *line.split(), shell=shell, timeout=20)
            assert (done.returncode, done.stdout) == (2, "") and "jsvd did not answer" in done.stderr, line
            wait_for(lambda: cell.job_ids() == [], "qstat to show no job", 5)
    assert_nothing_ran(cell, mark)


@pytest.mark.not_on("ocs-9.0", reason="its clients can hang after such a qsub: see docs/submitters.md")
def test_sync_y_or_a_hold_in_a_script_or_in_the_defaults_leaves_no_job_either(cell, daemon):
    write_files(cell.work, {"sync.sh": "#$ -sync y\n", ".sge_request": "-h -sync y\n"})
    try:
        assert qwhy(cell, "--check", "sync.sh").returncode == 0
        with unanswered(cell, daemon, "jsv_url none"):
            answers = [qwhy(cell, timeout=30), qwhy(cell, "--check", "sync.sh", timeout=30)]
    finally:
        (cell.work / ".sge_request").unlink()
    assert all(done.returncode == 2 and "jsvd did not answer" in done.stderr for done in answers), answers
    wait_for(lambda: cell.job_ids() == [], "qstat to show no job", 5)


# Stands in for a program that qwhy runs, and signals all of qwhy's processes before or after it.
SIGNALLING = """#!/bin/sh
trap '' TERM
[ "$WHEN" != "before ${0##*/}" ] || kill -$SIGNAL -$QWHY
[ "$WHEN" != "before qsub" ] || exit 1 # qwhy does not shield qsub from signals, as it does qdel
output=$(PATH=${PATH#*:} "${0##*/}" "$@")
[ "$WHEN" != "after ${0##*/}" ] || kill -$SIGNAL -$QWHY
echo "$output"
"""


@shells
def test_only_a_kill_leaves_a_job_behind_and_it_never_runs(cell, daemon, shell):
    mark, left = cell.work / "ran", []
    write_files(cell.work, {"once.sh": f"#$ -h\ntouch {mark}\n"})

    def stop(number, when, args):
        env = {"PATH": f"{programs}:{cell.env['PATH']}", "WHEN": when, "SIGNAL": str(int(number))}
        done = cell.run("sh", "-c", f"QWHY=$$ exec setsid {shell} ../qwhy {args}", user=ANN, env=env)
        assert done.returncode == (-9 if number == signal.SIGKILL else 2)

    with unanswered(cell, daemon, "jsv_url none"), open_directory() as programs:
        write_files(programs, dict.fromkeys(("qsub", "qdel"), SIGNALLING))
        for number in (signal.SIGTERM, signal.SIGKILL):
            for when in ("before qsub", "after qsub", "before qdel", "after qdel"):
                for args in ("", f"--check -b y touch {mark}", "--check once.sh"):
                    stop(number, when, args)
                    left += ["hqw"] * (number == signal.SIGKILL and when in ("after qsub", "before qdel"))
                    wait_for(
                        lambda left=left: waiting(cell) == left,
                        f"{len(left)} held jobs {number, when, args}",
                        5,
                    )
        # qwhy cannot look into this script, whose -h cancels its own.
        stop(signal.SIGKILL, "after qsub", "--check -a 202001010000 <once.sh")
    cell.must("qrls", "-u", ANN)
    assert_nothing_ran(cell, mark)
    wait_for(lambda: waiting(cell) == ["qw"] * 7, "the jobs to wait for their start time")
