"""Each engine's own options and units, and the jobs recorded from Open Cluster Scheduler."""

import json
import shlex
from datetime import datetime

import pytest

from jsvd.job.dialect import dialect_named
from jsvd.job.qsub import QsubError, Submitter, parse_qsub
from jsvd.job.qsub_line import qsub_line
from jsvd.job.resources import Resources
from tests.rig.common import ROOT
from tests.rig.qsub_lines import offline_messages, with_stand_ins

RESOURCES = Resources({"gpu": ("int", "g"), "hgpu": ("int", None), "x": ("bool", None)})
RECORDED = {"9.0.13": "ocs-9.0", "9.1.4": "ocs-9.1", "9.2.0pre": "ocs-9.2"}


def parsed(line, engine, side="server", script=None, notes=None):
    note = (notes if notes is not None else []).append
    who = Submitter("fzann", "fzphys", datetime(2027, 1, 1), side, script=script, note=note)
    return parse_qsub(shlex.split(line), who, RESOURCES, dialect_named(engine))


def recordings(version):
    entries = list(
        map(json.loads, (ROOT / "tests/data/ocs" / version / "sent.jsonl").read_text().splitlines())
    )
    assert len(entries) > 80
    return entries


@pytest.mark.parametrize(("version", "engine"), RECORDED.items())
def test_each_recorded_line_gives_the_messages_that_were_sent(version, engine):
    for entry in recordings(version):
        line, notes = entry["line"], []
        try:
            script = "#$ -l h_rt=99" if "job.sh" in line else None
            ours = offline_messages(parsed(line, engine, entry["side"], script, notes))
        except QsubError:
            ours = None
        if "-bsort, -bstart and -bstop options are not available" in entry["said"] and not entry["messages"]:
            assert "-bsort is taken only by Gridware Cluster Scheduler" in notes
        else:
            assert ours == (with_stand_ins(entry["messages"], "head") if entry["messages"] else None), entry


@pytest.mark.parametrize(("version", "engine"), RECORDED.items())
def test_the_line_written_for_a_job_gives_that_job_on_its_engine(version, engine):
    for entry in recordings(version):
        if entry["messages"] and entry["side"] == "server":
            job = parsed(entry["line"], engine)
            assert parsed(qsub_line(job.params, job.env), engine).params == job.params, entry["line"]


@pytest.mark.parametrize(
    ("engine", "side", "sent"),
    [
        ("auto", "server", "h_rt=7200,mem_free=2g,x=TRUE"),
        ("soge", "client", "h_rt=2:00:00,mf=2g,x=TRUE"),
        ("ocs-9.1", "server", "h_rt=7200,mem_free=2g,x=TRUE"),
        ("ocs-9.2", "server", "h_rt=2:00:00,mem_free=2g,x=TRUE"),
    ],
)
def test_requests_are_spelt_as_that_side_of_that_engine_sends_them(engine, side, sent):
    assert parsed("-l h_rt=2:00:00,mf=2g,x job.sh", engine, side).params["l_hard"] == sent


@pytest.mark.parametrize(
    ("engine", "line", "message"),
    [
        ("auto", "-l h_vmem=1,5G job.sh", "'5G' is not a resource"),
        ("auto", "-l h_vmem 4GB job.sh", "would take '4GB' for the script"),
        ("auto", "-l h_rt=60, h_vmem=4G job.sh", "would take 'h_vmem=4G' for the script"),
        ("auto", "\u2013l h_rt=60 job.sh", "a plain -"),
        ("auto", "-tc 2 job.sh", "add -t"),
        ("soge", "-N 'a b' job.sh", "cannot be the job's name"),
        ("soge", "-scope global job.sh", r"no option -scope on this engine \(soge\)"),
        ("soge", "-jc nightly job.sh", "no option -jc on this engine"),
        ("ocs", "-l h_vmem=1T job.sh", "no unit T"),
        ("ocs-9.1", "-binding linear:2 job.sh", "no option -binding on this engine"),
    ],
)
def test_a_refusal_names_its_cause(engine, line, message):
    with pytest.raises(QsubError, match=message):
        parsed(line, engine)


@pytest.mark.parametrize(
    "line", ["-N 'a b' j", "-l h_vmem=1T j", "-t 1:8 j", "-pe smp 2 -par 2 j", "qrsh -X j"]
)
def test_an_unknown_engine_takes_what_any_engine_takes(line):
    assert parsed(line, "auto").params["CMDNAME"] == "j"


@pytest.mark.parametrize("engine", ["auto", "univa"])
def test_univas_options_are_passed_over_with_a_note(engine):
    script = "#$ -jc nightly -P a\n#$ -mods l_hard h_rt 60\n#$ -adds q_hard a.q 1 -petask 0 -l h_rt=9\n"
    job = parsed(
        "-l 'gpu=2(gpu0[device=/dev/a,cuda_id=0])' -tcon y j", engine, script=script, notes=(notes := [])
    )
    assert (job.params["P"], job.params["l_hard"]) == ("a", "gpu=2(gpu0[device=/dev/a,cuda_id=0])")
    assert [note.split()[0] for note in notes] == ["-tcon", "-jc", "-mods", "-adds", "-petask", "-l"]


def test_on_univa_even_an_unknown_option_or_binding_is_passed_over():
    job = parsed(
        "-new a b -binding balance_sockets:4 -newer j", "univa", script="#$ -old 1", notes=(notes := [])
    )
    assert (job.params["CMDNAME"], len(notes)) == ("j", 4)


@pytest.mark.parametrize(
    ("script", "note"),
    [
        ("\ufeff#$ -P a\n", "line 1: #$ must begin the line"),
        ("#!/bin/sh\n  #$ -P a\n", "line 2: #$ must begin the line"),
        ("#!/bin/sh\r#$ -P a\r", "save with Unix line ends"),
    ],
)
def test_a_directive_that_qsub_does_not_see_is_noted(script, note):
    job = parsed("j", "soge", script=script, notes=(notes := []))
    assert "P" not in job.params and len(notes) == 1 and notes[0].endswith(note)
