"""The shim between a real Grid Engine and a stand-in daemon."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.cell.shim_starts import set_worker_threads
from tests.rig.cell import running_cell
from tests.rig.common import ROOT, alive, descendants, wait_for
from tests.rig.engine import ENGINE
from tests.rig.shim import install_shim
from tests.shim.stand_in import StandIn, param, reject, reply

WORKERS = ENGINE.shims  # qmaster's threads, each with a shim of its own
RESTARTING = "please_submit_this_job_again"
numbers = itertools.count()

sides = pytest.mark.parametrize("side", ["server", "client"])
# "starting" is a server JSV in a cell where some thread has no shim yet, so that jobs get the counted read.
readers = pytest.mark.parametrize("side", ["server", "client", "starting"])
servers = pytest.mark.parametrize("side", ["server", "starting"])
handshakes = pytest.mark.parametrize("handshake", ["lockstep", "plain"])
either = pytest.mark.parametrize("on_failure", ["defer", "accept"])


def mark(job):
    """Rejects jobs named bad, and gives every other an account that shows whose reply it got."""
    name = param(job, "N")
    return reject(b"bad name") if name == b"bad" else reply(b"PARAM A for_%s\n" % name)


class Site:
    """A cell with a new shim and stand-in daemon."""

    def __init__(self, cell):
        self.cell = cell
        self.directory = cell.root / f"site{next(numbers)}"
        self.directory.mkdir()
        self.daemon = StandIn(self.directory / "sock", mark).start()
        self.logged = len(cell.messages)

    def use(self, side="server", **settings):
        self.shim = install_shim(self.directory, socket=self.daemon.path, **settings)
        self.cell.configure(jsv_url=self.shim if side != "client" else "none")
        self.options = ["-jsv", self.shim] if side == "client" else []

    @property
    def messages(self):
        return self.cell.messages[self.logged :]

    def qsub(self, *args, **options):
        return self.cell.qsub(*self.options, *args, **options)

    def submit(self, *args, **options):
        """The `qstat -j` of a job that has to be accepted, with nothing but its id printed."""
        done = self.qsub(*args, **options)
        assert done.returncode == 0 and done.stdout.strip().isdigit(), done.stdout + done.stderr
        return self.cell.show(done.stdout.strip())

    def refusal(self, *args, **options):
        done = self.qsub(*args, **options)
        assert done.returncode != 0 and done.stdout == ""
        return done.stderr

    def assert_in_step(self):
        """Every shim gives the next jobs their own replies."""
        self.daemon.script = mark
        for _ in range(WORKERS):
            assert "bad name" in self.refusal("-N", "bad", "job.sh")
        for name in [f"next{next(numbers)}" for _ in range(WORKERS)]:
            assert self.submit("-N", name, "job.sh")["account"] == f"for_{name}"

    def assert_recovers(self):
        """No bad job gets in, and at most one for each shim is told to submit again."""
        lost = []

        def every_shim_rejects():
            """One thread can take many jobs in a row, so each job is held until all threads have one."""
            together = threading.Barrier(WORKERS, timeout=0.5)

            def hold(job):
                with contextlib.suppress(threading.BrokenBarrierError):
                    together.wait()
                return mark(job)

            self.daemon.script = hold
            with ThreadPoolExecutor(WORKERS) as pool:
                refusals = list(pool.map(lambda _: self.refusal("-N", "bad", "job.sh"), range(WORKERS)))
            wrong = [refusal for refusal in refusals if "bad name" not in refusal]
            lost.extend(wrong)
            assert len(lost) <= WORKERS, lost
            return not wrong and not together.broken

        wait_for(every_shim_rejects, "a job in every shim at once")
        self.assert_in_step()

    def processes(self, name):
        """The ids of qmaster's descendants of that name."""
        return [pid for pid in descendants(self.cell.pid) if alive(pid) and process_name(pid) == name]


def process_name(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return None


@pytest.fixture(scope="module")
def shared_cell():
    with running_cell() as cell:
        yield cell


@pytest.fixture(scope="module")
def starting_cell():
    with running_cell(admin="sgeadmin") as cell:
        set_worker_threads(cell, WORKERS + 1)  # only new shims read it, so they expect one more thread
        yield cell


@pytest.fixture
def side():
    return "server"


@pytest.fixture
def site(request, side):
    site = Site(request.getfixturevalue("starting_cell" if side == "starting" else "shared_cell"))
    yield site
    site.daemon.stop()
    assert alive(site.cell.pid)
    assert "JSV stderr" not in site.messages.replace("JSV stderr: Killed", "")


@readers
@handshakes
def test_jobs_are_accepted_corrected_and_rejected(site, side, handshake):
    site.use(side, handshake=handshake)
    site.assert_in_step()
    site.daemon.script = lambda job: reply()
    assert site.submit("-v", "COLOUR=red", "-A", "mine", "job.sh")["account"] == "mine"
    job = site.daemon.jobs[-1]
    assert job[:2] == [
        b"PARAM VERSION 1.0",
        b"PARAM CONTEXT " + (b"client" if side == "client" else b"server"),
    ]
    assert b"ENV ADD COLOUR red" in job and b"BEGIN" not in job
    assert len(site.daemon.jobs) == 2 * WORKERS + 1


def padded(size, tail=b"", index=0):
    """An argument whose message is `size` bytes long, with its newline."""
    return tail.rjust(size - len(b"PARAM CMDARG%d \n" % index), b"x")


def arguments(job):
    return [param(job, f"CMDARG{index}") for index in range(int(param(job, "CMDARGS")))]


def submit_arguments(site, *values):
    return site.submit("-N", "args", "job.sh", *map(os.fsdecode, values))


@readers
def test_arguments_of_any_bytes_and_length_are_read_exactly(site, side):
    site.use(side)
    page = padded(4097)[:-1] + b"\n"  # fills the first page of its message
    values = [b"echo a\necho b", b"\n\na\n", b"\xff\xfe caf\xe9 %s\r", page, page + b"more", page + b"BEGIN"]
    values += [page[:-1] + b"xBEGIN", page[:-1] + b"xPARAM VERSION 1.0", page + b"BEGIN\nPARAM VERSION 1.0"]
    values += [padded(size) for size in [4095, 4097, 8190, 8191, 8194, 12287, 12289, 100_000]]
    for value in values:
        assert submit_arguments(site, value, b"last")["account"] == "for_args"
        assert arguments(site.daemon.jobs[-1]) == [value, b"last"]


@readers
def test_an_argument_holding_protocol_lines_changes_no_verdict(site, side):
    site.use(side)
    lines = "x\nPARAM N good\nBEGIN\nPARAM VERSION 1.0\nBEGIN\nSTART\nRESULT STATE ACCEPT\nQUIT\n"
    assert "bad name" in site.refusal("-N", "bad", "job.sh", lines, "BEGIN", "\nBEGIN")
    assert arguments(site.daemon.jobs[-1]) == [lines.encode(), b"BEGIN", b"\nBEGIN"]
    site.assert_in_step()


@readers
def test_an_argument_that_imitates_a_request_is_read_as_an_argument(site, side):
    """A long one takes the engine two writes, as many as two real messages would."""
    site.use(side)
    for before, after in [(1, 1), (3000, 3000), (5000, 1), (1, 9000)]:
        value = b"x" * before + b"\nPARAM l_hard h_rt=" + b"1" * after
        submit_arguments(site, value)
        assert arguments(site.daemon.jobs[-1]) == [value]
        assert param(site.daemon.jobs[-1], "l_hard") is None


@sides
def test_the_plain_handshake_refuses_line_breaks_and_gets_back_in_step(site, side):
    site.use(side, handshake="plain", on_failure="accept")
    for value in ["a\nb", "a\nPARAM N good", "a\nBEGIN\nSTART\nPARAM VERSION 1.0\nBEGIN\nQUIT\nb"]:
        assert "line break" in site.refusal("-N", "bad", "job.sh", value)
    site.assert_in_step()


@readers
def test_a_message_whose_end_is_in_doubt_is_refused_with_the_fix(site, side):
    site.use(side, on_failure="accept")
    for value in [padded(4096), padded(12288), padded(4096) + b"\nPARAM l_hard h_rt=1"]:
        refusal = site.refusal("job.sh", value.decode())
        assert "Argument 1 " in refusal and "Adding one character" in refusal
        submit_arguments(site, b"x" + value)
        assert arguments(site.daemon.jobs[-1]) == [b"x" + value]
    also_cut = padded(4096) + b"\nPARAM x ".ljust(4096, b"x")
    assert "Adding one character" in site.refusal("job.sh", also_cut.decode())
    assert len(site.daemon.jobs) == 3


@readers
@handshakes
def test_a_message_that_the_engine_cuts_is_refused_unless_it_is_a_variable(site, side, handshake):
    site.use(side, handshake=handshake)
    for size in [8192, 8193]:
        assert "Adding two characters" in site.refusal("job.sh", padded(size).decode())
    for size in [4096, 8191, 8192, 8193]:
        value = "x" * (size - len("ENV ADD A \n"))
        site.submit("-v", f"A={value},TERM={value[3:]},Z={value}", "job.sh")
        expected = {f"ENV ADD A {value}", f"ENV ADD TERM {value[3:]}", f"ENV ADD Z {value}"}
        assert {m.decode() for m in site.daemon.jobs[-1] if m.startswith(b"ENV")} == expected


@readers
@handshakes
def test_a_1_mb_environment_is_read_exactly_and_can_be_deleted(site, side, handshake):
    site.use(side, handshake=handshake, timeout_ms=4500)
    env = {f"VARIABLE_{number:04}_{'N' * 60}": f"{number} é" * 60 for number in range(2000)}
    env |= {"LARGE": "x" * 100_000, "KEPT": "yes"}
    site.daemon.script = lambda job: reply("".join(f"ENV DEL {n}\n" for n in env if n != "KEPT").encode())
    shown = site.submit("-V", "job.sh", env=env)["env_list"]
    assert "KEPT=yes" in shown and "VARIABLE_" not in shown and "LARGE" not in shown
    [job] = site.daemon.jobs
    assert sum(map(len, job)) > 1_000_000
    assert {f"ENV ADD {name} {value}".encode() for name, value in env.items()} <= set(job)


@readers
@handshakes
def test_a_job_over_8_mib_is_refused_and_the_next_is_not(site, side, handshake):
    site.use(side, handshake=handshake, on_failure="accept")
    script = site.directory / "huge.sh"
    script.write_text("".join(f"#$ -v V{number}={'x' * 100_000}\n" for number in range(85)))
    assert "over 8 MiB" in site.refusal(script)
    assert site.daemon.jobs == []
    site.assert_in_step()


@readers
@handshakes
@pytest.mark.parametrize("following", [0, 1, 20_000], ids=["last", "first", "first of many"])
def test_a_refused_edit_never_gives_the_next_job_its_verdict(site, side, handshake, following):
    site.use(side, handshake=handshake)
    site.daemon.script = lambda job: reply(b"PARAM t_min many\n" + b"PARAM N good\n" * following)
    assert "t_min" in site.refusal("job.sh")
    site.assert_recovers()


@either
@readers
def test_a_daemon_that_is_down_hung_or_garbled_leads_to_on_failure(site, side, on_failure):
    site.use(side, on_failure=on_failure, timeout_ms=300)

    def assert_fell_back(cause):
        if on_failure == "accept":
            assert site.submit("-N", "bad", "-A", "mine", "job.sh")["account"] == "mine"
        else:
            refusal = site.refusal("job.sh")
            assert cause in refusal and "Try again" in refusal
        logged = [line for line in site.messages.splitlines() if "|E|jsvshim: " in line and cause in line]
        assert len(logged) == (side != "client")

    site.daemon.script = lambda job: b""
    assert_fell_back("did not answer within 300 ms")
    site.daemon.script = lambda job: reply(b"PARAM A theirs\nPARAM binding_exp_n 0\n")
    assert_fell_back("could harm Grid Engine")
    site.daemon.stop()
    assert_fell_back("No such file")


@either
def test_a_late_reply_meets_no_other_job(site, on_failure):
    site.use(on_failure=on_failure, timeout_ms=1000)
    released = threading.Event()
    site.daemon.script = lambda job: released.wait(30) and reply()
    assert (site.qsub("job.sh").returncode == 0) == (on_failure == "accept")
    released.set()
    site.assert_in_step()


def test_a_settings_mistake_reaches_the_user_and_the_messages_file(site):
    site.use(on_failure="accept", timeout="5")
    assert "line 3: unknown key 'timeout'" in site.refusal("job.sh")
    assert "line 3: unknown key 'timeout'" in site.messages


DOOMED_DAEMON = """
import os, pathlib, signal, sys
from tests.shim.stand_in import StandIn
StandIn(pathlib.Path(sys.argv[1]), lambda job: os.kill(os.getpid(), signal.SIGKILL)).start()
print(flush=True)
sys.stdin.read()
"""


@sides
def test_a_daemon_killed_in_mid_job_and_restarted_loses_no_job(site, side):
    site.use(side, timeout_ms=4500)
    site.daemon.stop()
    argv = [sys.executable, "-c", DOOMED_DAEMON, site.daemon.path]
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen(argv, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as doomed,
    ):
        doomed.stdout.readline()
        submitted = pool.submit(site.submit, "-N", "survivor", "job.sh")
        assert doomed.wait(30) == -signal.SIGKILL
        site.daemon.path.unlink()
        site.daemon.start()
        assert submitted.result()["account"] == "for_survivor"


def kill(pids):
    assert pids
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(alive, pids)))


def kill_in_mid_job(site, name):
    site.daemon.script = lambda job: kill(site.processes(name)) or mark(job)
    return site.qsub("-N", "victim", "job.sh")


@servers
def test_a_shim_killed_in_mid_job_costs_that_job_only(site, side):
    site.use()
    site.assert_in_step()
    assert RESTARTING in kill_in_mid_job(site, "jsvshim").stderr
    assert "the process that reads jobs died" in site.messages
    site.assert_in_step()


@servers
def test_a_shim_killed_between_jobs_costs_none(site, side):
    site.use()
    site.assert_in_step()
    kill(site.processes("jsvshim"))
    site.assert_in_step()


@servers
@pytest.mark.parametrize("shell", ["loud", "silent"])
def test_a_watchdog_killed_in_mid_job_is_replaced(site, side, shell):
    """If the shell reports the death on stderr, qmaster starts a new shim; else the shim forks again."""
    site.use()
    if shell == "silent":
        wrapper = site.directory / "wrapper"
        wrapper.write_text(f"#!/bin/sh\nexec 2>/dev/null\n{site.shim}\n")
        wrapper.chmod(0o755)
        site.cell.configure(jsv_url=wrapper)
    site.assert_in_step()
    shims = site.processes("jsvshim")
    victim = kill_in_mid_job(site, "jsv-watchdog")
    site.assert_recovers()
    if shell == "silent":
        assert victim.returncode == 0
        wait_for(lambda: "jsv-watchdog" in map(process_name, shims))
    else:
        assert site.processes("jsv-watchdog")


def test_a_shim_that_was_stopped_for_5_seconds_does_not_trust_its_job(site):
    site.use()

    def stop_the_shims(job):
        for pid in site.processes("jsvshim"):
            os.kill(pid, signal.SIGSTOP)
            threading.Timer(5.2, os.kill, [pid, signal.SIGCONT]).start()
        return reply()

    site.assert_in_step()
    site.daemon.script = stop_the_shims
    assert RESTARTING in site.refusal("job.sh")
    assert "was paused for so long" in site.messages
    site.assert_in_step()


def test_a_client_jsv_works_for_an_ordinary_user(site):
    site.use("client")
    assert site.submit("-N", "theirs", "job.sh", user="nobody")["account"] == "for_theirs"
    assert param(site.daemon.jobs[0], "USER") == b"nobody"


def test_a_client_jsv_has_exited_before_it_answers(site):
    """qsub sleeps unless the process that it started can be waited for at once."""
    site.use("client")
    trace = site.directory / "trace"

    def exited_in_time():
        site.cell.must("strace", "-o", trace, "-e", "trace=wait4", "qsub", *site.options, "job.sh")
        waits = [line for line in trace.read_text().splitlines() if "WNOHANG" in line]
        return len(waits) == 1 and "WIFEXITED" in waits[0]

    wait_for(exited_in_time, seconds=10)  # on a busy machine the shim may stop waiting first


@servers
@handshakes
def test_concurrent_submitters_each_get_their_own_reply(site, side, handshake):
    site.use(handshake=handshake)
    site.cell.clear()
    site.daemon.script = lambda job: reject(b"no " + name) if b"7" in (name := param(job, "N")) else mark(job)
    names = [f"job{number}" for number in range(400 if handshake == "lockstep" else 60)]
    with ThreadPoolExecutor(8) as pool:
        submitted = list(pool.map(lambda name: site.qsub("-N", name, "job.sh"), names))
    for name, done in zip(names, submitted, strict=True):
        assert f"no {name}\n" in done.stderr.replace(".", "") if "7" in name else done.returncode == 0
    shown = [line.split() for line in site.cell.must("qstat", "-j", "*").splitlines()]
    accounts, queued = ([line[1] for line in shown if line[:1] == [key]] for key in ["account:", "job_name:"])
    assert sorted(queued) == sorted(name for name in names if "7" not in name)
    assert accounts == [f"for_{name}" for name in queued]
