"""The qsub parser of `jsvd check`, against what the real qsub sends."""

import random
import shlex
from datetime import datetime

import pytest

from jsvd.analysis.scripts import read_script
from jsvd.job.dialect import dialect_named
from jsvd.job.qsub import QsubError, Submitter, parse_qsub
from jsvd.job.resources import STOCK
from jsvd.protocol.decode import decode
from tests.rig.cell import running_cell
from tests.rig.engine import ENGINE
from tests.rig.jobs import comparable
from tests.rig.shim import install_shim
from tests.shim.stand_in import StandIn, reject

WITHOUT_BINDING = ("ocs-9.1", "ocs-9.2")
NEEDS_BINDING = pytest.mark.not_on(*WITHOUT_BINDING, reason="its qsub has no -binding")
BINDING = "-bamount 2" if ENGINE.is_one_of(*WITHOUT_BINDING) else "-binding linear:2"
OPTIONS = (
    "-q a.q;-q b.q;-l h_rt=10,h_vmem=1G;-M a@x;-M c@x;-hold_jid 1;-m b;-ac a=1;-v A=1;-soft -q s.q -l arch=x;"
    f"-masterq m.q;-t 1-5;-R y;-p -5;-o out;-hold_jid_ad 7;-pe smp 2;{BINDING};-h;-cwd"
)
SCRIPTS = {
    "all.sh": "#!/bin/sh\n" + "".join(f"#$ {option}\n" for option in OPTIONS.split(";")),
    "crlf.sh": "#!/bin/sh\r\n#$ -N x\r\n#$ -l h_rt=10\r\n",
    "odd.sh": "#$ -N x # a comment\n#$-l h_rt=5\n  #$ -p -9\ntrue\n#$ -A 'a b'\n#$\n#$ -o $HOME/o.$JOB_ID\n",
    "quotes.sh": "#$ -A it's b -P x\n#$ -o a\\b\n#$ -e \"a#b\"\n#$ -v A=\"'x y'\"\n#$ -N a'b c'd\r\n",
    "nested.sh": '#$ -A "it\'s" -P x\n#$ -N \'say "b"\' -p -1\n',
    "breaks.sh": "echo \f#$ -N x\necho \u2028#$ -P y\n#$ -A a\r#$ -p -3\n",
}
OPTION_FILES = {"soft": "# it's mine\n-soft -l arch=x\n-l h_rt=4\r\n-soft -q s.q\n", "plain": "-l h_rt=4"}
LINES = [
    *SCRIPTS,
    "-@ soft -l h_vmem=1G job.sh",
    "-soft -@ plain -l h_vmem=1G job.sh",
    "-b y 'a b/c;d'",
    *(
        f"{options} all.sh"
        for options in (
            *("-q c.q", "-soft -q t.q -l h_rt=4", "-M b@x -hold_jid 2 -m e -ac b=2 -v B=2", "-m n", "-b y"),
            *("-masterq n.q -hold_jid_ad 8", "-t 1 -R n -p 0 -o o2", "-pe smp 4 -binding striding:2:2"),
            *("-C ''", "-dc a", "-sc z=1", "-wd /tmp"),
        )
    ),
    *(
        f"{options} job.sh"
        for options in (
            *("-q c.q -q d.q", "-hold_jid 1,1 -M a,a", "-l h_rt=1 -l h_rt=2", "-l 'h_rt=1 h_vmem=1G'"),
            *("-t 5", "-t 2-10:4 -tc 2", "-pe smp -8", "-pe smp 1,2,4-8", "-pe smp 8-4", "-pe 'smp*' 4"),
            *("-a 03021800 -dl 2703021800.05", "-S /bin/sh -i in -j Y -r yes -notify -js 3", "-m abe"),
            *("-c 1:00:00 -ckpt x", "-c sx", "-l rerun", "-P a -A b", "-v 'A=x y',HOME", "-q '*@@hg'"),
            *("-t 01-010:02 -tc 02", "-p +5 -js 05", "-p -0010", "-c 100"),
            *("-binding env linear:2:0,1", "-binding explicit:0,1:1,1", "-soft -hard -l mf=2.5g"),
        )
    ),
    "job.sh -l x=1 a",
    "-b y -shell n /a/b/c.sh x ''",
]


@pytest.fixture(scope="module")
def sent_for():
    with running_cell() as cell:
        for name, text in (SCRIPTS | OPTION_FILES).items():
            (cell.work / name).write_text(text)
        daemon = StandIn(cell.root / "sock", lambda job: reject(b"no")).start()
        shim = install_shim(cell.root / "shim", socket=daemon.path)

        def read(name):
            return read_script(cell.work / name)

        cell.configure(jsv_url=shim)

        def both(argv, side="client", refused=False):
            daemon.requests.clear()
            cell.qsub(*["-jsv", shim] * (side == "client"), *argv)
            who = Submitter("root", "root", datetime.now(), side, str(cell.work), cell.env, read)
            assert bool(daemon.requests) != refused
            return refused or decode(daemon.requests[0][2], STOCK), parse_qsub(
                argv, who, STOCK, dialect_named(ENGINE.name)
            )

        yield both
        daemon.stop()


@pytest.mark.parametrize("line", [pytest.param(x, marks=[NEEDS_BINDING] * ("-binding" in x)) for x in LINES])
def test_a_line_is_read_as_qsub_reads_it(sent_for, line):
    if ENGINE.family == "ocs" and line.endswith(" all.sh") and ("-t " in line or "-binding" in line):
        with pytest.raises(QsubError, match="only once"):
            sent_for(shlex.split(line), refused=True)
        return
    real, ours = sent_for(shlex.split(line))
    assert comparable(ours) == comparable(real)


@pytest.mark.parametrize("side", ["client", "server"])
def test_of_a_slot_list_the_same_range_is_taken_as_the_engine_sends(sent_for, side):
    chance = random.Random(side)

    parts = ["1", "2", "3-4", "5", "6", "8", "9-11", "12", "16", "20-"]
    parts += ["2-5", "8", "10-16"] if side == "server" else []
    lists = ["2,64", "64,2", "2,4,6,8,9", "1-4,3-9"]
    lists += [",".join(chance.sample(parts, chance.randint(2, 4))) for _ in range(60)]
    wrong = {}
    for slots in lists:
        jobs = sent_for(["-pe", "smp", slots, "job.sh"], side)
        real, ours = ((job.params["pe_min"], job.params["pe_max"]) for job in jobs)
        wrong |= {slots: (real, ours)} if real != ours else {}
    assert not wrong
