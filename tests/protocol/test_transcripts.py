"""What each engine really sent for a qsub line is the job that `jsvd check` builds from that line."""

import json
from datetime import datetime

import pytest

from jsvd.job.dialect import OCS, dialect_named
from jsvd.job.job import Job
from jsvd.job.qsub import Submitter, parse_qsub
from jsvd.job.resources import STOCK
from jsvd.protocol.decode import decode, messages_of
from tests.rig.common import ROOT
from tests.rig.jobs import comparable

SCRIPTS = {"job.sh": "", "directives.sh": "#$ -l h_vmem=1G\n#$ -N fromscript\n#$ -pe smp 2\n"}
TRANSCRIPTS = [
    pytest.param(engine, entry, id=f"{engine}-{entry['context']}-{entry['name']}")
    for path in sorted((ROOT / "tests/data/transcripts").glob("*.jsonl"))
    for engine in [path.name.partition("-")[0]]
    for entry in map(json.loads, path.read_text().splitlines())
]


def decoded(messages, engine):
    payload = "\0".join(message.removesuffix("\n") for message in messages if message != "BEGIN\n")
    return decode(payload.encode(errors="surrogateescape"), STOCK, dialect_named(engine))


def test_both_engines_are_covered():
    assert len(TRANSCRIPTS) > 100 and {case.values[0] for case in TRANSCRIPTS} == {"soge", "ocs"}


@pytest.mark.parametrize(("engine", "entry"), TRANSCRIPTS)
def test_a_transcript_decodes_to_the_job_of_its_line(engine, entry):
    who = Submitter("root", "root", datetime(2026, 10, 1), entry["context"], read_file=SCRIPTS.get)
    built = parse_qsub(entry["argv"], who, STOCK, dialect_named(engine))
    assert comparable(decoded(entry["messages"], engine)) == comparable(built)


@pytest.mark.parametrize(("engine", "entry"), TRANSCRIPTS)
def test_the_engine_is_recognised_and_reading_a_job_changes_nothing(engine, entry):
    draft = decoded(entry["messages"], "auto")
    assert (draft.dialect is OCS) == (engine == "ocs")
    assert Job(draft).interactive == (entry["argv"][0] != "qsub")
    assert comparable(decoded(messages_of(draft.params, draft.env), "auto")) == comparable(draft)
    assert draft.changed() == ({}, {})
