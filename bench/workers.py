"""A site's own code: its Perl JSV behind jsvd, the cost of a Python rule, and jobs beside a hung one."""

import contextlib
import functools

from bench import report
from bench.submitting import TWENTY_RULES, in_turns, request, round_trips, submit
from tests.rig.cell import Cell, running_cell
from tests.rig.common import wait_for
from tests.rig.daemon import Daemon, running_daemon

PERL = "/usr/share/gridengine/util/resources/jsv/jsv.pl"
PERL_JOB = "-b n -N bench%d -l h_rt=2:00:00,h_data=1G -pe smp 16 -ac a=1"  # a script that it edits
PYTHON_RULE = """
[lookup.hours]
file = "hours.csv"
key = "user"
value = "hours"

[[rule]]
name = "budget"
use = "site.py:budget"
timeout = 2.4
"""
SITE = """
import pathlib, time

def budget(job, rule):
    if job.name == "hangs":
        pathlib.Path("hanging").touch()
        time.sleep(600)
    if job.slots * job.l["h_rt"] / 3600 > rule.lookup.hours.get(job.user, 1000):
        rule.reject("That is more than is left of your hours.")
    job.ac["checked"] = "yes"
"""
FILES = {"site.py": SITE, "hours.csv": "user,hours\n" + "".join(f"u{n},{n}\n" for n in range(5000))}


def run() -> None:
    with running_cell() as cell:
        _perl(cell)
    with (
        running_daemon(TWENTY_RULES) as plain,
        running_daemon(TWENTY_RULES + PYTHON_RULE, FILES) as python,
    ):
        _python(plain, python)
        _hung(python)


def _perl(cell: Cell) -> None:
    report.section("Debian's jsv.pl as the server JSV (median DRMAA submission)")
    with running_daemon(f'[[rule]]\nuse = "jsv"\nwith.command = "{PERL}"', cell=cell) as daemon:

        def through(jsv: object, count: int) -> list[float]:
            cell.clear()
            cell.configure(jsv_url=jsv)
            return submit(cell, count + 5, PERL_JOB, cell.work / "job.sh")[5:]  # the first start the JSVs

        times = in_turns({"direct": lambda: through(PERL, 40), "jsvd": lambda: through(daemon.shim, 150)})
    report.figure("directly under qmaster", times["direct"], "ms")
    report.figure("behind jsvd", times["jsvd"], "ms")
    report.figure(
        "the Perl JSV behind jsvd is faster by", times["direct"] / times["jsvd"], "times", at_least=7
    )


def _round_trips(daemon: Daemon, count: int) -> list[float]:
    with daemon.connect() as client:
        return round_trips(client, count)


def _python(plain: Daemon, python: Daemon) -> None:
    report.section("A Python rule that reads a lookup and edits the job (median at the socket)")
    daemons = {"plain": plain, "python": python}
    times = in_turns({name: functools.partial(_round_trips, one, 500) for name, one in daemons.items()}, 10)
    report.figure("twenty rules", times["plain"], "µs")
    report.figure("twenty rules and the Python rule", times["python"], "µs")
    report.figure("a Python rule adds", times["python"] - times["plain"], "µs", at_most=200)


def _hung(daemon: Daemon) -> None:
    report.section("The same, while other jobs' rules hang")

    def beside(count: int) -> list[float]:
        with contextlib.ExitStack() as stack:
            hung = [stack.enter_context(daemon.connect()) for _ in range(count)]
            for client in hung:
                client.socket.sendall(request(N="hangs"))
                wait_for((daemon.directory / "hanging").exists)
                (daemon.directory / "hanging").unlink()
            times = _round_trips(daemon, 500)
            assert all(client.reply().state == "REJECT_WAIT" for client in hung)
        wait_for(lambda: daemon.status()["workers"]["python"]["idle"] >= 4)
        return times

    times = in_turns({str(count): functools.partial(beside, count) for count in (0, 1, 3)}, 4)
    report.figure("with none hung", times["0"], "µs")
    report.figure("with one hung, others take", times["1"] / times["0"], "times", at_most=1.2)
    report.figure("with three hung, others take", times["3"] / times["0"], "times")
