"""What real engines sent, and the replies that they refused, against every `engine` setting."""

import json
import shlex
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.job.dialect import EngineName, dialect_named, engine_of_banner
from jsvd.job.errors import BadRequest
from jsvd.job.job import Job, slave_queues
from jsvd.job.resources import Resources
from jsvd.protocol import encode
from jsvd.protocol.decode import decode, messages_of
from tests.rig.common import ROOT
from tests.rig.edits import apply, edit_lists
from tests.rig.scopes import scoped_requests

RESOURCES = Resources(
    {"gpu": ("int", "g"), "hgpu": ("int", None), "lic": ("int", None), "scratch": ("memory", None)}
)
VERSIONS = {"9.0.13": "ocs-9.0", "9.1.4": "ocs-9.1", "9.2.0pre": "ocs-9.2"}
SETTINGS = get_args(EngineName)


def records(path):
    return [json.loads(line) for line in (ROOT / "tests/data" / path).read_text().splitlines()]


SENT = [
    (engine, record["line"], record["messages"])
    for version, engine in VERSIONS.items()
    for record in records(f"ocs/{version}/sent.jsonl")
    if record.get("messages")
]
JOBS = [(engine, messages) for engine, _, messages in SENT] + [
    ("soge", [message.removesuffix("\n") for message in record["messages"][:-1]])
    for record in records("transcripts/soge-8.1.9.jsonl")
]


def decoded(messages, setting="auto", cell=None):
    draft = decode("\0".join(messages).encode(errors="surrogateescape"), RESOURCES, dialect_named(setting))
    if cell:
        draft.take_from_cluster(dialect_named(cell), {})
    return draft


def reply(draft, *edits):
    apply(Job(draft), edits)
    return encode.edit_lines(draft, *draft.changed())


def job_from(engine, options):
    """The recorded plain job, with the parameters that the engine sends for these options."""
    words, scope, params = iter(shlex.split(options)), "global", {}
    for word in words:
        value = next(words)
        if word == "-scope":
            scope = value
        elif word == "-pe":
            params |= {"pe_name": value, "pe_min": (slots := next(words)), "pe_max": slots}
        elif word == "-binding":
            params |= {"binding_strategy": "linear", "binding_type": "set", "binding_amount": value[-1]}
        else:
            name = {"-masterq": "master_q_hard", "-bamount": "bamount"}.get(word, f"{scope}_{word[1]}_hard")
            params[name] = value
    if "master_q_hard" in params and "global_q_hard" in params:
        params["slave_q_hard"] = params.pop("global_q_hard")
    plain = next(messages for name, messages in JOBS if name == engine)
    return [m for m in plain if m.split()[1] not in params] + [f"PARAM {k} {v}" for k, v in params.items()]


def test_every_version_is_covered():
    assert {engine for engine, _ in JOBS} == {"soge", *VERSIONS.values()} and len(SENT) > 200


@pytest.mark.parametrize(
    ("banner", "engine"),
    [
        ("SGE 8.1.9", "soge"),
        ("OCS 9.0.13", "ocs-9.0"),
        ("GCS 9.1.4", "ocs-9.1"),
        ("OCS 9.2.0prealpha", "ocs-9.2"),
        ("OCS 9.10.0", "ocs"),
        ("UGE 8.6.4", "univa"),
        ("GE 6.2u5", None),
    ],
)
def test_a_banner_gives_the_most_exact_name(banner, engine):
    assert engine_of_banner(banner) == engine


def asked(line):
    """The hard requests of a command line, by scope, and the queues."""
    words, scope, soft, resources, queues = iter(shlex.split(line)), "global", False, {}, {}
    for word in words:
        soft = word == "-soft" or (soft and word != "-hard")
        if word == "-scope":
            scope = next(words)
        elif word == "-l" and not soft:
            for name, (_, text) in RESOURCES.split(next(words)).items():
                resources[scope, name] = RESOURCES.read(name, text)
        elif word in ("-q", "-masterq") and not soft:
            queues["master" if word == "-masterq" else scope] = (next(words),)
    return resources, queues


@pytest.mark.parametrize("setting", ["auto", "ocs"])
def test_every_recorded_job_reads_as_its_command_line(setting):
    for _, line, messages in SENT:
        draft = decoded(messages, setting)
        if "h_rt=1:00:00:00" in line:  # a client JSV sees it before qmaster refuses it
            with pytest.raises(BadRequest):
                dict(Job(draft).l)
            continue
        job, (resources, queues), words = Job(draft), asked(line), shlex.split(line)
        if "job.sh" in words:  # the script has a request of its own
            resources["global", "h_rt"] = 99
        held = scoped_requests(draft).items()
        assert {(k, n): RESOURCES.read(n, v) for k, scope in held for n, v in scope.resources} == resources, (
            line
        )
        assert dict(job.l) == {n: max(v for k, v in resources.items() if k[1] == n) for _, n in resources}, (
            line
        )
        assert slave_queues(job) == queues.get("global", queues.get("slave", ())), line
        assert set(job.queues) - {"*"} == {name for names in queues.values() for name in names} - {"*"}, line
        assert job.master_queues == queues.get("master", ()), line
        assert job.pe == (words[words.index("-pe") + 1] if "-pe" in words else None), line
        assert (job.binding is not None) == (
            "-binding" in words or "-bamount" in line.replace("-bamount 0", "")
        ), line


def test_an_old_jsv_can_be_sent_exactly_what_the_engine_sent():
    for engine, messages in JOBS:
        for setting in SETTINGS:
            draft = decoded(messages, setting)
            again = messages_of(draft.params, draft.env, draft.dialect)
            assert sorted(map(str.rstrip, again)) == sorted(map(str.rstrip, messages)), (engine, setting)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("cell", [None, "soge", "ocs-9.0", "ocs-9.2"])
def test_no_setting_or_snapshot_gives_any_recorded_job_a_reply_that_crashes_its_engine(setting, cell):
    for engine, messages in JOBS:
        draft = decoded(messages, setting, cell)
        lines = reply(draft, ("l", "h_rt", 7), ("queues", None, "a.q"), ("binding", None, "linear:3"))
        if engine != "ocs-9.0" or "binding_strategy" in draft.sent:
            assert not any("binding_exp" in line for line in lines), messages
        if engine != "soge":
            for text in ("%s", "50% slots", "%%n", "%9$s", "%999999d"):
                assert b"%" not in encode.result_line("reject", [text], draft.dialect).replace(b"%%", b"")


@settings(max_examples=150)
@given(st.sampled_from(JOBS), st.sampled_from(SETTINGS), edit_lists)
def test_the_line_for_9_0_needs_both_the_setting_and_the_job(job, setting, edits):
    engine, messages = job
    lines = reply(decoded(messages, setting), *edits, ("binding", None, "linear:3"))
    shows = engine == "ocs-9.0" and any(
        m.startswith(("PARAM global_", "PARAM master", "PARAM slave")) for m in messages
    )
    is_first = not any(m.startswith("PARAM binding_") for m in messages)
    assert ("PARAM binding_exp_core0" in lines) == (shows and is_first and setting.startswith("ocs"))
    assert "PARAM binding_exp_n 0" not in lines


def test_the_cell_tells_the_version_where_the_policy_does_not():
    messages = job_from("ocs-9.0", "-l h_rt=5")
    assert reply(decoded(messages), ("binding", None, "linear:1")) == []
    assert "PARAM binding_amount 1" in reply(
        decoded(messages, "auto", "ocs-9.0"), ("binding", None, "linear:1")
    )
    assert reply(decoded(messages, "soge", "ocs-9.0"), ("binding", None, "linear:1")) == []


def test_a_harmless_percent_stays_single_for_a_job_that_could_be_from_either_engine():
    dialect = decoded(job_from("soge", ""), "soge").dialect
    assert encode.result_line("reject", ["90% full"], dialect) == b"RESULT STATE REJECT 90% full\n"


def test_a_rejection_ends_in_one_full_stop_once_qsub_has_added_its_own():
    for engine, ending in (("soge", b"No.\n"), ("ocs-9.0", b"No\n"), ("ocs-9.2", b"No\n")):
        dialect = decoded(job_from(engine, ""), engine).dialect
        assert encode.result_line("reject", ["No."], dialect) == b"RESULT STATE REJECT " + ending
        assert encode.result_line("reject", ["."], dialect) == b"RESULT STATE REJECT .\n"


@pytest.mark.parametrize("options", ["-binding linear:1", "-l h_rt=5 -binding linear:1"])
def test_9_0_is_never_left_with_a_removed_binding_that_a_later_one_would_crash_on(options):
    assert reply(decoded(job_from("ocs-9.0", options), "ocs"), ("binding", None, None)) == []


EDITS = [
    *(
        ("l", name, value)
        for name, value in [
            ("h_vmem", "1T"),
            ("h_vmem", "1t"),
            ("h_vmem", "2G"),
            ("lic", 1),
            ("scratch", "1G"),
        ]
    ),
    *(
        ("queues", None, "all.q"),
        ("master_queues", None, "all.q"),
        ("pe", None, None),
        ("binding", None, "linear:2"),
    ),
    *(
        ("binding", None, "linear:2:0,0"),
        ("params", "q_hard", "all.q"),
        ("params", "masterq", "all.q"),
        ("params", "l_hard", "h_vmem=2G"),
    ),
]


@pytest.mark.parametrize("version", ["9.0.13", "9.2.0pre"])
def test_no_reply_is_one_that_was_recorded_as_refused(version):
    engine = VERSIONS[version]
    refused = [record for record in records(f"ocs/{version}/replies.jsonl") if not record["taken"]]
    assert len(refused) > 10
    for record in refused:
        for edit in EDITS:
            for setting in ("ocs", engine):
                draft = decoded(job_from(engine, record["line"]), setting)
                assert set(reply(draft, edit)) != set(record["reply"]), record
                draft.roll_back(0)
                if edit[0] == "l":
                    Job(draft).l.setdefault(*edit[1:])
                    assert set(reply(draft)) != set(record["reply"]), record
