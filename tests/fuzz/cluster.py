"""What qconf, qstat and qhost print, and files for qconf."""

import functools
import json
import pickle
import tempfile
from pathlib import Path
from unittest import mock

from jsvd.cluster import read
from jsvd.cluster.cell import ClusterError, ProgramFailed
from jsvd.cluster.changes import changed_snapshot
from jsvd.cluster.changes.qconf_file import QconfFileError
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.request import Request
from jsvd.fit.waiting import waits_for
from jsvd.queued import qstat
from jsvd.queued.scan import scan
from jsvd.queued.state import waiting_state
from jsvd.queued.state_table import StateTableBuilder
from tests.fuzz.target import Target, text_of
from tests.rig.common import ROOT
from tests.rig.policy import policy_of

_DATA = ROOT / "tests/data"
_RECORDED = _DATA / "ocs-cluster/9.1.4"
_JOBS = [
    Request("fzann", "fzphys", queues=("short.q@fzn1",), resources=(("h_vmem", "2G"),), immediate=False),
    Request("fzann", "fzphys", queues=("short.q",), pe="mpi", slots=8, immediate=False),
]
_CALENDAR = b"calendar_name nights\nyear 24.12.2026-26.12.2026=off\nweek mon-fri=7-19\n"
_USAGE = {
    "qstat -g": "<cluster_queue_summary><name>short.q</name><used>11</used><resv>0</resv>"
    "<available>117</available><total>128</total><temp_disabled>0</temp_disabled>"
    "<manual_intervention>0</manual_intervention></cluster_queue_summary>",
    "qstat -u": '<job_list state="running"><JB_owner>fzann</JB_owner><queue_name>short.q@fzn2</queue_name>'
    '<granted_pe name="mpi">11</granted_pe></job_list>',
    "qquota -u": '<qquota_rule name="user_slots/student"><users>fzann</users>'
    "<limit resource='slots' limit='12' value='11'/></qquota_rule>",
    "qstat -f": "".join(
        f"<Queue-List><name>short.q@{host}</name><slots_used>{used}</slots_used><slots_resv>2</slots_resv>"
        f"<slots_total>32</slots_total><state>{state}</state><load-alarm-reason>alarm hl:np_load_avg=2.10 "
        'load-threshold=1.75</load-alarm-reason><resource name="h_vmem" type="qc">1.000G</resource>'
        "</Queue-List>"
        for host, used, state in [("fzn1", 0, "aC"), ("fzn2", 27, "")]
    ),
    "qhost -F": "<host name='global'><resourcevalue name='matlab' dominance='gc'>0</resourcevalue></host>"
    "<host name='fzn1'><resourcevalue name='h_vmem' dominance='hc'>-1.500G</resourcevalue>"
    "<resourcevalue name='mem_free' dominance='hl'>3.2G</resourcevalue></host>",
}


@functools.cache
def _recorded():
    calls = map(json.loads, (_RECORDED / "calls.jsonl").read_text().splitlines())
    return {" ".join(call["argv"]): call["stdout"] for call in calls}


class _RecordedCell:
    """A real cell's answers. `answers` replaces some, by the command's first two words."""

    directory, timeout = _RECORDED, 30

    def __init__(self, answers=None):
        self._answers = (
            _USAGE
            | {"qconf -sckptl": "", "qconf -scall": "nights", "qconf -scal": _CALENDAR.decode()}
            | (answers or {})
        )

    def run(self, *argv):
        answer = self._answers.get(" ".join(argv[:2]), _recorded().get(" ".join(argv)))
        if answer is None:
            raise ProgramFailed("it was not recorded", "", "can't resolve hostname")
        return answer


@functools.cache
def _pickled_records():
    records = read.read_records(_RecordedCell())
    records["queues"]["short.q"]["calendar"] = "nights"
    return pickle.dumps(records)


@functools.cache
def _snapshot():
    return read.snapshot_from(pickle.loads(_pickled_records())).with_usage(read.read_usage(_RecordedCell()))


def _use(snapshot):
    """The daemon gets a snapshot from its child in the stored form."""
    stored = Snapshot.decode(snapshot.encode())
    for job in _JOBS:
        assert waits_for(stored, job)


def _change(data):
    """The first byte chooses the engine."""
    records = pickle.loads(_pickled_records()) | ({"banner": "SGE 8.1.9"} if data[:1] == b"\n" else {})
    usage = _snapshot().usage
    with (
        tempfile.NamedTemporaryFile() as file,
        mock.patch.object(read, "read_records", lambda cell: records),
        mock.patch.object(read, "read_usage", lambda cell: usage),
    ):
        Path(file.name).write_bytes(data)
        _use(changed_snapshot(_RecordedCell(), [Path(file.name)])[0])


def _change_seeds():
    def first(command, key):
        shown = next(text for argv, text in _recorded().items() if argv.startswith(command))
        return key + shown.split(key)[1]

    own = [first("qconf -sq ", "qname"), first("qconf -sp ", "pe_name"), _recorded()["qconf -sc"]]
    own.append("\n" + own[0])
    names = ["host/fzn1", "hgrp/4_cpu", "userset/staff"]
    names += ["rqs/host_share", "rqs/pe_and_licence", "rqs/user_slots"]
    return [text.encode() for text in own] + [
        b"\n" + (_DATA / "cluster/conf" / n).read_bytes() for n in names
    ]


def _usage(data):
    """NUL bytes separate the outputs of the commands."""
    answers = dict(zip(_USAGE, text_of(data).split("\0"), strict=False))
    _use(_snapshot().with_usage(read.read_usage(_RecordedCell(answers))))


def _calendar(data):
    cell = _RecordedCell({"qconf -scal": text_of(data)})
    records = read.read_records(cell)
    records["queues"]["short.q"]["calendar"] = "nights"
    _use(read.snapshot_from(records).with_usage(_snapshot().usage))


@functools.cache
def _policy():
    return policy_of(
        "[[rule]]\nwhen = \"l.h_rt > '24:00:00' or slots * tasks > 99 or 'a.q' in queues or ac.k == name\"\n"
        'reject = "No: {l.h_rt} {name} {params}."\n'
        '[[rule]]\nwhen = "l.h_rt > 60 or priority < 0"\nreject = "No."\n'
    )


def _queued_jobs(data):
    """The same bytes are the listing and the details. One job that cannot be read must not stop a scan."""
    states = StateTableBuilder()

    def observe(job, request):
        qstat_state = waiting_state(job, rows[job.job_id], ["user"], request, 0)
        states.put(job.job_id, job.user, job.submitted, qstat_state)

    with mock.patch.object(qstat, "_output", lambda cell, *args: iter([data[:999], data[999:]])):
        rows = qstat.list_jobs(None)
        scan(None, rows, 0, _policy(), _snapshot(), lambda ids: {}, observe)
    states.parts()


TARGETS = {
    "qconf-files": Target(_change, _change_seeds, (QconfFileError,), 150),
    "usage-xml": Target(_usage, lambda: ["\0".join(_USAGE.values()).encode()], (ClusterError,), 100),
    "calendars": Target(_calendar, lambda: [_CALENDAR], (ClusterError,), 30),
    "queued-xml": Target(
        _queued_jobs, lambda: [p.read_bytes() for p in sorted(_DATA.glob("xml/*.xml"))], (ClusterError,)
    ),
}
