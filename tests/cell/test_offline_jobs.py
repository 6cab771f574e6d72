"""For random lines, the job that jsvd builds offline is byte for byte the one that the engine sends."""

import os
import random
import re
import shlex
from datetime import datetime

import pytest

from jsvd.job.dialect import dialect_named
from jsvd.job.qsub import QsubError, Submitter, parse_qsub
from jsvd.job.qsub_line import qsub_line
from jsvd.job.resources import Resources
from tests.rig.cell import running_cell
from tests.rig.engine import ENGINE
from tests.rig.qsub_lines import SCRIPT, offline_messages, random_line, with_stand_ins
from tests.rig.shim import install_shim
from tests.shim.stand_in import StandIn, reject

LINES = int(os.environ.get("JSVD_TEST_LINES", "160"))  # for each side
RESOURCES = Resources({"x": ("bool", "xs"), "gpu": ("int", "g"), "wall": ("time", None)})
CHECKPOINT = """ckpt_name ck\ninterface userdefined\nckpt_command none\nmigr_command none
restart_command none\nclean_command none\nckpt_dir /tmp\nsignal none\nwhen sx\n"""


@pytest.fixture(scope="module")
def site():
    with running_cell() as cell:
        cell.add_complexes(
            "x xs BOOL == YES NO 0 0", "gpu g INT <= YES NO 0 0", "wall wall TIME <= YES NO 0:0:0 0"
        )
        cell.load("-Aq", re.sub(r"(?m)^qname.*", "qname b.q", cell.must("qconf", "-sq", "all.q")))
        cell.load("-Aprj", "name chem\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n")
        cell.load("-Ackpt", CHECKPOINT)
        cell.must("qconf", "-mattr", "queue", "ckpt_list", "ck", "all.q")
        (cell.work / "options.sh").write_text(SCRIPT)
        daemon = StandIn(cell.root / "sock", lambda job: reject(b"no")).start()
        shim = install_shim(cell.root / "shim", socket=daemon.path)
        cell.configure(jsv_url=shim)
        yield cell, daemon, shim
        daemon.stop()


@pytest.mark.parametrize("side", ["server", "client"])
def test_the_offline_job_is_the_one_sent_and_what_is_refused_is_refused(site, side):
    cell, daemon, shim = site
    chance, dialect = random.Random(side), dialect_named(ENGINE.name)
    environ = cell.env | {"TERM": "xterm"}
    files = {"job.sh": "", "options.sh": SCRIPT}
    who = Submitter("root", "root", datetime.now(), side, str(cell.work), environ, files.get)
    wrong, refused = [], 0
    for _ in range(LINES):
        client, *words = argv = random_line(chance, dialect.qsub.options)
        daemon.requests.clear()
        done = cell.run(client, *["-jsv", shim] * (side == "client"), *words, env=environ)
        sent = [message.decode(errors="surrogateescape") for job in daemon.jobs[:1] for message in job]
        real = with_stand_ins(sent) if sent else []
        try:
            ours, said = offline_messages(parse_qsub(argv, who, RESOURCES, dialect)), done.stderr
        except QsubError as error:
            ours, said = [], str(error)
        refused += not real
        if ours != real:
            differing = [[one for one in a if one not in b] or "-" for a, b in ((real, ours), (ours, real))]
            wrong.append(f"{shlex.join(argv)}: {differing if real and ours else (bool(real), said[:120])!a}")
    print(f"{ENGINE.name}, {side}: {LINES} lines, {refused} refused, {len(wrong)} wrong")
    assert not wrong, "\n".join(wrong)
    assert LINES / 10 < refused < LINES * 0.7


def test_the_engine_takes_the_line_that_is_written_for_a_job(site):
    cell, daemon, _ = site
    chance, dialect = random.Random("written"), dialect_named(ENGINE.name)
    who = Submitter("root", "root", datetime.now(), cwd=str(cell.work))
    refused, tried = [], 0
    while tried < LINES / 4:
        argv = [word.replace("options.sh", "job.sh") for word in random_line(chance, dialect.qsub.options)]
        try:
            job = parse_qsub(argv, who, RESOURCES, dialect)
        except QsubError:
            continue
        tried += 1
        daemon.requests.clear()
        done = cell.run(*shlex.split(line := qsub_line(job.params, job.env)))
        refused += [] if daemon.requests else [f"{line}: {done.stderr[:120]!a}"]
    assert not refused, "\n".join(refused)
