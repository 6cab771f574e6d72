"""Arbitrary edits, valid or not, for property tests."""

import contextlib
from datetime import datetime

from hypothesis import strategies as st

from jsvd.job.errors import BadEdit

BINDINGS = (
    *("linear:2", "env linear:3:1,1", "striding:2:4", "pe striding:3:2:1,1"),
    *("explicit:0,1", "explicit:1,0:1,1:2,2"),
)
_NASTY = [
    *("", " ", "a  b", "\n", "a\nRESULT STATE ACCEPT", "\r", "\t", "\0", "%s%n", "100%", ",", "=", "'", '"'),
    *("\\", "\udcff", "é", "\x1b[2J", "NONE", "(null)", "x" * 8900, "x" * 10_000, "é" * 5000, "0", "-1"),
]
TEXT = st.one_of(st.sampled_from(_NASTY), st.text(max_size=8), st.text("abc ,=:_.@*", max_size=6))
_WORD = st.text("abcXY_.-1", min_size=1, max_size=5)
_ANY = st.one_of(st.none(), TEXT, _WORD)
# A host must be one that qmaster can resolve, so any other colon comes after a slash.
_PIECE = st.sampled_from(
    ["/tmp/run-10:00", "/a,b", "/a b", ",", "/:", ",localhost:/x", ",/x:y", "$JOB_ID", "/'", '/"']
)
PATH = st.one_of(
    _ANY.filter(lambda path: ":" not in (path or "")),
    st.tuples(st.sampled_from(["", ":", "localhost:"]), st.lists(_PIECE, max_size=3).map("".join)).map(
        "".join
    ),
)
_NUMBER = st.one_of(st.none(), st.integers(-2, 70), st.sampled_from([-1024, 1025, 2**31, 2**40, 1.5, "x"]))
_AMOUNT = st.one_of(
    st.none(), st.integers(-1, 2**40), st.sampled_from(["1.5G", "2h", "INFINITY", "x", "1,2"])
)
_TIME = st.one_of(st.none(), st.datetimes(datetime(1960, 1, 1), datetime(2120, 1, 1)))
# Fields that must name something that the cell has take only such names, or nonsense that we refuse.
_QUEUES = st.sampled_from([None, "all.q", ["all.q", "*.q"], "a b", "\n"])
_FIELDS = {
    **dict.fromkeys(("name", "account", "cwd", "mail_when", "mail_to"), _ANY),
    **dict.fromkeys(("stdin", "stdout", "stderr", "shell_path"), PATH),
    **dict.fromkeys(("slots", "max_slots", "task_limit", "priority", "job_share"), _NUMBER),
    **dict.fromkeys(("reserve", "hold", "rerun", "notify", "merge_stderr"), st.booleans() | st.none()),
    **dict.fromkeys(("queues", "soft_queues"), _QUEUES),
    **dict.fromkeys(("start_after", "deadline"), _TIME),
    "pe": st.sampled_from([None, "smp", "a b"]),
    "binding": st.sampled_from([None, *BINDINGS, "linear:0", "explicit"]),
    "args": st.lists(TEXT, max_size=4),
}
edit_lists = st.lists(
    st.one_of(
        *(st.tuples(st.just(field), st.none(), values) for field, values in _FIELDS.items()),
        st.tuples(st.sampled_from(["l", "soft"]), st.sampled_from(["h_rt", "h_vmem", "mf"]), _AMOUNT),
        st.tuples(st.just("ac"), st.sampled_from(["a", "c"]) | TEXT, _ANY),
        st.tuples(st.just("env"), st.sampled_from(["A", "N"]) | TEXT, _ANY),
    ),
    max_size=8,
)


def apply(job, edits):
    """Make each edit that the job takes; one that it refuses leaves nothing behind, as in a rule."""
    for field, key, value in edits:
        with contextlib.ExitStack() as undo, contextlib.suppress(BadEdit):
            undo.callback(job._draft.roll_back, len(job._draft.change_log))
            if key is None:
                setattr(job, field, value)
            else:
                getattr(job, field)[key] = value
            undo.pop_all()
