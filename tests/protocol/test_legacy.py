import contextlib
import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.job.dialect import dialect_named
from jsvd.job.errors import BadEdit
from jsvd.job.resources import STOCK
from jsvd.protocol.decode import decode
from jsvd.protocol.encode import edit_lines, join_lines
from jsvd.protocol.legacy import Conversation, JsvError
from tests.rig.common import ROOT
from tests.rig.policy import TUESDAY, draft_of

NOW = datetime.fromisoformat(TUESDAY).timestamp()
ACCEPT = "RESULT STATE ACCEPT"


def begun(draft, opening=b"SEND ENV\nSTARTED\n"):
    conversation = Conversation()
    conversation.receive(opening)
    assert conversation.ready
    return conversation, *conversation.begin(draft)


def changes(*lines, line="job.sh a b"):
    draft = draft_of(line)
    conversation, _, reply = begun(draft)
    conversation.receive(join_lines([*lines, ACCEPT]))
    reply.apply(draft, NOW)
    params, env = draft.changed()
    return params | {f"env.{name}": value for name, value in env.items()}


def test_the_environment_is_sent_only_for_a_job_before_which_it_was_asked_for():
    draft = draft_of("-v A=1 job.sh")
    conversation, request, _ = begun(draft)
    assert b"\nENV ADD A 1\n" in request and request.endswith(b"\nBEGIN\n")
    conversation.receive(b"RESULT STATE ACCEPT\nSTARTED\n")
    assert b"ENV" not in conversation.begin(draft)[0]


def test_line_breaks_in_job_text_are_escaped():
    _, request, _ = begun(draft_of(["job.sh", "a\nBEGIN\r\nb"]))
    assert b"PARAM CMDARG0 a\\nBEGIN\\r\\nb\n" in request
    assert request.split(b"\n").count(b"BEGIN") == 1


def test_months_are_sent_from_0_and_read_from_1_as_the_engine_does():
    assert b"PARAM a 203000021000.00\n" in begun(draft_of("-a 203001021000 job.sh"))[1]
    assert changes("PARAM a 12301000") == {"a": "202712301000.00"}


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_reply_reads_the_same_in_any_pieces(size):
    conversation, _, reply = begun(draft_of())
    output = "LOG INFO é  x\n\nPARAM  N  a\nENV DEL X\nRESULT STATE REJECT_WAIT not now\nSTARTED\nLO".encode()
    sent = b"".join(conversation.receive(output[at : at + size]) for at in range(0, len(output), size))
    assert (sent, conversation.ready) == (b"START\n", True)
    assert (reply.verdict, reply.text, reply.logs) == ("defer", "not now", ["é  x"])
    assert (reply.params, reply.env) == ({"N": "a"}, {"X": None})


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (f"{ACCEPT}\nSTARTED\nPARAM N late\n", "out of turn"),
        ("ERROR no database\n", "reported an error"),
        ("debug: here\n", "not of the protocol"),
        ("RESULT STATE MAYBE\n", "not of the protocol"),
        ("STARTED\n", "out of turn"),
        ("ENV ADD\n", "not of the protocol"),
        pytest.param("\n" * 10_000, "in a loop", id="blank lines"),
        pytest.param("x" * (9 << 20), "in a loop", id="an endless line"),
    ],
)
def test_a_broken_protocol_is_an_error(output, cause):
    with pytest.raises(JsvError, match=cause):
        begun(draft_of())[0].receive(output.encode())


@pytest.mark.parametrize(
    ("late", "faults"),
    [
        (ACCEPT, ["second verdict"]),
        ("ERROR JSV script will send RESULT", ["second verdict"]),
        ("PARAM N late\nENV ADD A b\nchatter", ["more after its verdict"]),
        (f"PARAM N late\n{ACCEPT}\n{ACCEPT}", ["more after its verdict", "second verdict"]),
    ],
)
def test_the_first_verdict_stands_and_what_follows_reaches_no_job(late, faults):
    conversation, _, reply = begun(draft_of())
    assert conversation.receive(f"RESULT STATE REJECT no\n{late}\nSTARTED\n".encode()) == b"START\n"
    assert (reply.verdict, reply.text, reply.params, reply.env) == ("reject", "no", {}, {})
    assert all(words in fault for words, fault in zip(faults, reply.faults, strict=True))
    following = conversation.begin(draft_of())[1]
    assert (following.verdict, following.params, following.faults) == (None, {}, [])


LINEAR = "PARAM binding_strategy linear_automatic|PARAM binding_type set"
EXPLICIT = "strategy explicit|type set|exp_n 1|exp_socket0 0|exp_core0 0"


@pytest.mark.parametrize(
    ("said", "dropped"),
    [
        (f"{LINEAR}|PARAM binding_amount 99999999", "the binding"),
        ("|".join(f"PARAM binding_{part}" for part in EXPLICIT.split("|")), "the binding"),
        ("PARAM CMDARGS 1|PARAM CMDARG0 x", "CMDARG"),
        ("PARAM shell n", "shell"),
        ("PARAM js -1", "js"),
        ("ENV ADD A=B c", "the variable A=B"),
    ],
)
def test_an_edit_that_the_engine_takes_a_job_with_but_cannot_carry_out_is_dropped(said, dropped):
    draft = draft_of("-pe smp 4- job.sh")
    conversation, _, reply = begun(draft)
    conversation.receive(join_lines([*said.split("|"), "PARAM P chem", ACCEPT]))
    reply.apply(draft, NOW)
    assert draft.changed() == ({"P": "chem"}, {})
    assert reply.faults and all(f"its change of {dropped}" in fault for fault in reply.faults)


@pytest.mark.parametrize("version", ["9.0.13", "9.1.4", "9.2.0pre"])
def test_it_is_sent_the_parameters_that_open_cluster_scheduler_was_recorded_to_send(version):
    recorded = map(json.loads, (ROOT / "tests/data/ocs" / version / "sent.jsonl").read_text().splitlines())
    jobs = [job["messages"] for job in recorded if job["messages"]]
    assert len(jobs) > 20
    for messages in jobs:
        messages = [message for message in messages if message != "START"]
        draft = decode("\0".join(messages).encode(errors="surrogateescape"), STOCK, dialect_named("ocs"))
        sent = begun(draft)[1].decode(errors="surrogateescape").split("\n")[:-2]
        assert sorted(map(str.rstrip, sent)) == sorted(one.replace("\n", "\\n").rstrip() for one in messages)


def test_where_a_binding_can_make_a_job_wait_the_kind_that_the_engine_ignores_is_dropped():
    draft = draft_of("-pe smp 4 job.sh", engine="ocs-9.1")
    conversation, _, reply = begun(draft)
    conversation.receive(join_lines([*LINEAR.split("|"), "PARAM binding_amount 4", ACCEPT]))
    reply.apply(draft, NOW)
    assert draft.changed() == ({}, {}) and "use the rule bind" in reply.faults[0]


def test_a_job_sent_back_as_it_came_is_unchanged():
    line = [
        "-a",
        "203001021000",
        "-l",
        "h_rt=60",
        "-v",
        "A=x  y,EMPTY=",
        "-ac",
        "a=1",
        "job.sh",
        "p\nq",
        " r  s",
        "",
    ]
    _, request, _ = begun(draft_of(line))
    assert changes(*request.decode().split("\n")[:-2], line=line) == {}


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("PARAM l_hard ,h_rt=60, h_vmem=1G,", {"l_hard": "h_rt=60,h_vmem=1G"}),
        ("PARAM l_hard h_rt=60 h_vmem=1G", {"l_hard": "h_rt=60,h_vmem=1G"}),
        ("PARAM q_hard a.q,", {"q_hard": "a.q"}),
        ("PARAM ac ,a=x y", {"ac": "a=x y"}),
        ("PARAM p -010", {"p": "-10"}),
        ("PARAM js 2.5", {"js": "2"}),
        ("PARAM M a@b c@d", {"M": "a@b,c@d"}),
        ("PARAM pe_name smp", {"pe_name": "smp", "pe_min": "1", "pe_max": "1"}),
        ("PARAM h s", {"h": "u"}),
        ("PARAM not-a-name 1", {}),
        ("PARAM CMDNAME other", {}),
        ("ENV MOD A b  c", {"env.A": "b c"}),
    ],
)
def test_spellings_that_the_engine_takes_are_taken(said, meant):
    assert changes(said) == meant


@pytest.mark.parametrize(
    "said",
    ["PARAM USER mallory", "PARAM N", "PARAM a junk", "PARAM R maybe", "ENV ADD X", f"PARAM N {'x' * 9999}"],
)
def test_an_edit_that_would_harm_the_engine_is_refused(said):
    with pytest.raises(BadEdit):
        changes(said)


NAMES = "N a l_hard q_hard ac p h R USER shell pe_name pe_min t_max CMDARGS CMDARG0 CMDARG9 CMDARGx bamount"
BINDING = [f"binding_{part}" for part in ("strategy", "type", "amount", "exp_n", "socket", "exp_socket0")]
VALUES = st.one_of(
    st.sampled_from(["", "0", "2", "-1", "y", "linear", "explicit", "set", "h_rt=1,", "{", "=", "x" * 9999]),
    st.text(max_size=6),
    st.binary(max_size=4).map(lambda data: data.decode(errors="surrogateescape")),
)
LINES = st.one_of(
    st.tuples(st.just("PARAM"), st.sampled_from(NAMES.split() + BINDING), VALUES),
    st.tuples(st.just("PARAM"), st.sampled_from(BINDING), VALUES),
    st.tuples(
        st.sampled_from(["ENV ADD", "ENV MOD", "ENV DEL", "LOG", "RESULT STATE", "SEND"]), VALUES, VALUES
    ),
).map(" ".join)


@settings(max_examples=1500)
@given(
    st.lists(LINES, max_size=4), st.sampled_from(["job.sh", "-pe smp 2 -binding linear:2 -a 12301000 j a"])
)
def test_no_output_of_a_jsv_becomes_a_line_that_harms_the_engine(lines, job):
    draft = draft_of(job)
    conversation, _, reply = begun(draft)
    with contextlib.suppress(JsvError, BadEdit):
        conversation.receive(join_lines([*lines, ACCEPT]))
        reply.apply(draft, NOW)
        for line in edit_lines(draft, *draft.changed()):
            words = line.split(" ")
            assert len(join_lines([line])) < 9999 and not {"\n", "\0"} & set(line)
            assert words[0] == "PARAM" or len(words) > 3 or words[1] == "DEL"
            assert line != "PARAM binding_exp_n 0" and words[1] not in ("USER", "shell")
