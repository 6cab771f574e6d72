import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.job.dialect import SOGE, UNKNOWN_ENGINE
from jsvd.job.errors import BadEdit
from jsvd.job.job import Job
from jsvd.protocol import encode
from tests.rig.edits import TEXT, apply, edit_lists
from tests.rig.policy import draft_of

HARMFUL = re.compile(
    rb"PARAM binding_exp_n( 0)?|LOG( \w+)? *|ENV (ADD|MOD)( \S+)? *|PARAM (N|b|j|notify|R|r) *|"
    rb"PARAM (CLIENT|CONTEXT|GROUP|JOB_ID|USER|VERSION|CMDNAME|shell|c_occasion|c_interval)( .*)?"
)


def lines_for(line, *edits, engine="soge", side="server"):
    draft = draft_of(line, engine=engine, side=side)
    apply(Job(draft), edits)
    return encode.edit_lines(draft, *draft.changed())


def test_a_value_set_to_what_it_was_sends_nothing():
    same = [("l", "h_rt", 3600), ("l", "mem_free", "2500m"), ("env", "A", "x  y"), ("priority", None, 0)]
    assert lines_for("-l h_rt=1:00:00,mf=2.5g -v 'A=x  y' job.sh", *same) == []
    assert lines_for("-l h_rt=1:00:00 job.sh", ("l", "h_rt", 5), ("l", "h_rt", "1h")) == []


def test_requests_that_were_not_changed_keep_their_spelling():
    assert lines_for("-l mf=2.5g job.sh", ("l", "h_rt", "1h"), side="client") == [
        "PARAM l_hard mf=2.5g,h_rt=3600"
    ]


def test_each_engine_is_bound_in_its_own_dialect():
    edit = ("binding", None, "linear:4")
    assert lines_for("job.sh", edit) == [
        *("PARAM binding_strategy linear_automatic", "PARAM binding_type set", "PARAM binding_amount 4")
    ]
    assert set(lines_for("-bamount 1 -bunit T job.sh", edit, engine="ocs")) >= {
        *("PARAM bamount 4", "PARAM bunit C", "PARAM btype host")
    }


def test_a_flag_is_turned_off_and_never_deleted():
    assert lines_for("-R y job.sh", ("reserve", None, None)) == ["PARAM R n"]


@pytest.mark.parametrize("name", ["USER", "JOB_ID", "CMDNAME", "shell", "c_interval", "a b"])
def test_raw_access_cannot_write_what_the_engine_mishandles(name):
    with pytest.raises(BadEdit):
        Job(draft_of()).params[name] = "y"


def test_percent_is_doubled_unless_the_engine_is_known_to_print_it():
    assert encode.result_line("reject", ["50%"], SOGE) == b"RESULT STATE REJECT 50%\n"
    assert encode.result_line("reject", ["50%"], UNKNOWN_ENGINE) == b"RESULT STATE REJECT 50%%\n"


@pytest.mark.parametrize("reason", ["Closed", "x" * 5000, "é" * 5000 + " try again"], ids=range(3))
def test_a_deferral_always_says_to_try_again(reason):
    assert b"try again" in encode.result_line("defer", [reason], SOGE)


RAW = st.tuples(
    st.just("params"),
    st.sampled_from(
        ["binding_exp_n", "binding_strategy", "binding_amount", "N", "R", "CMDARG0", "CMDARGS", "x"]
    ),
    st.none() | TEXT | st.sampled_from(["explicit", "linear", "1"]),
)


@settings(max_examples=500)
@given(st.sampled_from(["soge", "ocs"]), edit_lists, st.lists(RAW, max_size=3), st.lists(TEXT, max_size=3))
def test_no_edit_or_text_gives_a_reply_that_does_harm(engine, edits, raw, texts):
    lines = lines_for("-R y -v A=1 -binding linear:1 job.sh x", *edits, *raw, engine=engine)
    lines += encode.log_lines(texts, UNKNOWN_ENGINE)
    reply = encode.join_lines(lines) + encode.result_line("reject", texts, UNKNOWN_ENGINE)
    *sent, end = reply.split(b"\n")
    assert end == b"" and len(sent) == len(lines) + 1 and b"%" not in sent[-1].replace(b"%%", b"")
    for line in sent:
        assert len(line) < 9000 and b"\0" not in line and not HARMFUL.fullmatch(line)
        assert line.startswith((b"PARAM ", b"ENV ", b"LOG INFO ", b"RESULT STATE "))
