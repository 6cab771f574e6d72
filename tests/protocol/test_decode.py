import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.job.draft import READERS
from jsvd.job.errors import BadRequest
from jsvd.job.job import Job
from jsvd.job.resources import STOCK
from jsvd.protocol.decode import MESSAGE_LIMIT, decode
from tests.rig.daemon import job_bytes
from tests.rig.jobs import comparable

TEXT = st.binary().map(lambda data: data.replace(b"\0", b"").decode(errors="surrogateescape"))


@given(TEXT.filter("(null)".__ne__), TEXT)
def test_arguments_and_variables_of_any_bytes_are_read_exactly(argument, value):
    job = Job(decode(job_bytes({"A": value}, CMDARGS=1, CMDARG0=argument), STOCK))
    assert (job.args, job.env["A"]) == ((argument,), value)


def test_months_are_sent_counted_from_0():
    assert Job(decode(job_bytes(a="202700021800.00"), STOCK)).start_after.month == 1


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (job_bytes() + b"\0PARAM USER other", "gives USER twice"),
        (job_bytes() + b"\0BEGIN", "not a parameter"),
        (b"PARAM N x", "without its user"),
        (job_bytes(a="soon"), "cannot be read"),
        (job_bytes() + b"\0ENV ADD A 1" * MESSAGE_LIMIT, "over 200,000"),
    ],
    ids=range(5),
)
def test_an_ambiguous_job_is_refused_with_the_reason(payload, reason):
    with pytest.raises(BadRequest, match=reason):
        decode(payload, STOCK)


NAMES = st.sampled_from(
    [*sorted(READERS), "l_hard", "master_l_hard", "ac", "CMDARGS", "binding_strategy", "binding_amount"]
)
VALUES = st.one_of(
    TEXT,
    st.text("0123456789-.:,=", max_size=16),
    st.sampled_from(["9" * 5000, "0", "h_rt=1e999", "{", "s=inf"]),
)


@settings(max_examples=1000)
@given(st.dictionaries(NAMES, VALUES, max_size=5))
def test_any_parameters_give_a_job_or_a_reason(params):
    with contextlib.suppress(BadRequest):
        assert comparable(decode(job_bytes(**params), STOCK))["side"] == "server"
