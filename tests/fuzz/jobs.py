"""What users and old JSVs send: qsub lines, scoped parameters, questions, replies and scripts."""

import functools
import json
import random
from datetime import datetime

from jsvd.analysis.compare import constants
from jsvd.daemon.annotation import LENGTH, annotated
from jsvd.job.dialect import dialect_named
from jsvd.job.errors import BadEdit, BadRequest
from jsvd.job.qsub import QsubError, Submitter, parse_qsub
from jsvd.job.qsub_line import qsub_line
from jsvd.job.reserved import ANNOTATION, QUESTION, take
from jsvd.job.resources import STOCK
from jsvd.policy.evaluate import drive, evaluate
from jsvd.policy.facts import Facts
from jsvd.protocol import encode
from jsvd.protocol.decode import decode
from jsvd.protocol.legacy import Conversation, JsvError
from jsvd.protocol.question import answer_line, job_to_check, read_question
from tests.fuzz.target import Target, text_of
from tests.rig.common import ROOT
from tests.rig.policy import TUESDAY, draft_of, policy_of
from tests.rig.qsub_lines import SCRIPT, random_line

_DATA = ROOT / "tests/data"
_ENGINES = ("auto", "soge", "univa", "ocs-9.0", "ocs-9.1", "ocs-9.2")
_NOW = datetime.fromisoformat(TUESDAY)
_RULES = """
[[rule]]
default.l.h_rt = "1:00:00"
[[rule]]
when = "l.h_vmem > '4G' or not queues"
set.l.h_vmem = "4G"
set.queues = "a.q"
note = "It was {l.h_vmem}, for {name} and {ac.tag}."
[[rule]]
when = "may_use('b.q') and binding_cores > slots or 'c.q' in master_queues"
reject = "No: {queues}."
[[rule]]
unset = "l.s_*"
"""


@functools.cache
def _policy(engine):
    return policy_of(f'[daemon]\nengine = "{engine}"\nannotate = true\n{_RULES}')


def _decide(draft, engine):
    return drive(evaluate(_policy(engine), draft, Facts(_NOW.timestamp(), ("chem",))), None)


def _assert_harmless(lines):
    for line in lines:
        assert len(encode.join_lines([line])) < 9999 and not {"\n", "\0"} & set(line), line


def _qsub_line(data):
    """Tabs separate the words. A NUL byte, which no argument can hold, begins the script."""
    line, _, script = text_of(data).partition("\0")
    mistakes = []
    for engine in _ENGINES:
        who = Submitter("alice", "chem", _NOW, "server", "/home/alice", {"HOME": "/"}, script=script or None)
        try:
            draft = parse_qsub(line.split("\t"), who, STOCK, dialect_named(engine))
        except QsubError as error:
            mistakes.append(error)
        else:
            qsub_line(draft.params, draft.env)
            _decide(draft, engine)
    if len(mistakes) == len(_ENGINES):
        raise mistakes[0]


def _qsub_seeds():
    chance, options = random.Random(1), dialect_named("auto").qsub.options
    lines = ("\t".join(random_line(chance, options)) + chance.choice(["", f"\0{SCRIPT}"]) for _ in range(100))
    lines = [*lines, *("\t".join(record["line"].split()) for record in _recorded("9.2.0pre/sent"))]
    return list(filter(TARGETS["qsub-lines"].takes, map(str.encode, lines)))


def _recorded(name):
    return list(map(json.loads, (_DATA / f"ocs/{name}.jsonl").read_text().splitlines()))


def _judged(data, engine):
    """Line breaks separate the messages."""
    draft = decode(data.replace(b"\n", b"\0"), STOCK, dialect_named(engine))
    return draft, _decide(draft, engine)


def _scopes(data):
    for engine in ("auto", "ocs-9.0", "ocs-9.2"):
        draft, decision = _judged(data, engine)
        _assert_harmless(encode.edit_lines(draft, decision.params, decision.env))


def _scope_seeds():
    jobs = ("\n".join(record.get("messages") or ()) for record in _recorded("9.2.0pre/sent"))
    return [job.encode() for job in jobs if "master_" in job or "slave_" in job]


def _question(data):
    """The bytes are a job's context. As an ordinary job's, it is annotated."""
    context = data.replace(b"\0", b"").replace(b"\n", b" ")
    draft, decision = _judged(
        b"PARAM USER a\nPARAM GROUP b\nPARAM CONTEXT server\nPARAM ac " + context, "soge"
    )
    if question := read_question(draft.sent):
        assert take(job_to_check(draft.sent, question).get("ac", ""), QUESTION)[0] is None
    else:
        params = annotated(decision, _policy("soge"))
        _assert_harmless(encode.edit_lines(draft, params, {}))
        assert len((take(params.get("ac") or "", ANNOTATION)[0] or "").encode()) <= LENGTH
    answer = answer_line("yes", text_of(data).split(","), text_of(data).split("="))
    assert len(answer) < 9000 and answer.count(b"\n") == 1 and b"\0" not in answer
    assert b"%" not in answer.replace(b"%%", b"")


_CONTEXTS = [
    b"jsvd_ask=last",
    b"a=1, jsvd_ask=12.1-9:2",
    b"jsvd_ask=check-held,jsvd=client JSV: x",
    b"tag=a,b",
]


def _reply(data):
    scoped = "-pe smp 4 -scope master -l h_vmem=1G -bamount 2 j"
    for engine, line in (("soge", "-pe smp 2 -binding linear:2 -a 12301000 j a"), ("ocs-9.2", scoped)):
        draft, conversation = draft_of(line, engine=engine), Conversation()
        conversation.receive(b"SEND ENV\nSTARTED\n")
        _, reply = conversation.begin(draft)
        conversation.receive(data[:20])
        conversation.receive(data[20:] + b"\nRESULT STATE CORRECT\n")
        reply.apply(draft, _NOW.timestamp())
        _assert_harmless(encode.edit_lines(draft, *draft.changed()))
        _assert_harmless(encode.log_lines(reply.logs, draft.dialect))


def _reply_seeds():
    replies = ["\n".join(record["reply"]) for record in _recorded("9.2.0pre/replies")]
    replies += ["LOG INFO a b\nENV ADD A b\nENV DEL B\nPARAM a 12301000.30\nRESULT STATE REJECT no"]
    replies += ["PARAM binding_strategy explicit\nPARAM binding_exp_n 1\nPARAM binding_exp_socket0 0"]
    replies += ["PARAM CMDARGS 2\nPARAM CMDARG1 b\nPARAM t_min 1\nPARAM t_max 9\nPARAM h U\nPARAM js 1.0"]
    return list(filter(TARGETS["replies"].takes, map(str.encode, replies)))


def _script(data):
    constants.Constants()._read(constants._as_text(data))


def _script_seeds():
    scripts = [path.read_bytes() for path in sorted(_DATA.glob("old_jsvs/university.*"))]
    return [
        *(script[-1500:] for script in scripts),
        b"\0-l h_vmem=1.5G\x001w2d 12:30:00 2027-03-01 4 * 1_024\0",
    ]


TARGETS = {
    "qsub-lines": Target(_qsub_line, _qsub_seeds, (QsubError,)),
    "scopes": Target(_scopes, _scope_seeds, (BadRequest,)),
    "questions": Target(_question, lambda: _CONTEXTS),
    "replies": Target(_reply, _reply_seeds, (JsvError, BadEdit)),
    "constants": Target(_script, _script_seeds, runs=100),
}
