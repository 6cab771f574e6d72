"""What `doctor` says of jsv_allowed_mod, against what the engines were recorded to do."""

from collections import defaultdict

import pytest

from jsvd.doctor.qalter import check_qalter
from jsvd.job.dialect import dialect_named
from tests.rig.policy import policy_of
from tests.rig.qalter import RECORDINGS, recorded_changes

GUARDS = {
    "l": "l.h_rt > 60",
    "soft": "soft.h_rt > 60",
    "queues": "'all.q' in queues",
    "soft_queues": "'all.q' in soft_queues",
    "master_queues": "'all.q' in master_queues",
    "task_limit": "task_limit > 4",
}
CHANGES = {
    "-l h_rt=999:00:00": {"l"},
    "-scope master -l h_vmem=999G": {"l"},
    "-scope slave -l h_vmem=999G": {"l"},
    "-soft -l h_rt=5": {"soft"},
    "-q all.q": {"queues"},
    "-scope slave -q all.q": {"queues"},
    "-soft -q all.q": {"soft_queues"},
    "-masterq all.q": {"master_queues", "queues"},
    "-tc 5": {"task_limit"},
    "-par 1": set(),
}
PACK = '[[rule]]\nname = "route"\nuse = "pack"\nwith.queues = ["a.q", "b.q"]'


def guarding(*fields):
    return "".join(f'[[rule]]\nname = "{f}"\nwhen = "{GUARDS[f]}"\nreject = "No."\n' for f in fields)


def findings(policy, setting, engine, level="warning"):
    found = check_qalter(policy_of(policy), {"jsv_allowed_mod": setting}, dialect_named(engine))
    return [finding for finding in found if finding.level == level]


@pytest.mark.parametrize("engine", RECORDINGS)
def test_it_names_exactly_the_rules_that_the_recorded_qalter_undid(engine):
    undone = defaultdict(set)
    for row in recorded_changes(engine):
        undone[row["jsv_allowed_mod"]] |= set() if row["rc"] else CHANGES[row["qalter"]]
    assert len(undone) == 4
    for setting, fields in undone.items():
        said = " ".join(finding.text for finding in findings(guarding(*GUARDS), setting, engine))
        assert {field for field in GUARDS if f'"{field}"' in said} == fields, setting


@pytest.mark.parametrize("engine", RECORDINGS)
def test_it_mentions_par_where_that_was_recorded_to_pass(engine):
    passes = any(row["qalter"] == "-par 1" and not row["rc"] for row in recorded_changes(engine))
    assert any("-par" in finding.text for finding in findings("", "h", engine, "ok")) == passes
    assert not any("-par" in finding.text for finding in findings("", "none", engine, "ok"))


def test_the_fix_takes_out_the_word_of_every_scope():
    (found,) = findings(guarding("l"), "h,global_l_hard,slave_l_hard,slave_q_hard", "ocs-9.1")
    assert found.fix.endswith("jsv_allowed_mod h,slave_q_hard")


def test_the_words_of_one_engine_open_nothing_on_the_other():
    assert findings(guarding("l"), "global_l_hard", "soge") == []
    (found,) = findings(guarding("l"), "l_hard", "ocs-9.0")
    assert "ignores l_hard" in found.text and "write global_l_hard" in found.fix


@pytest.mark.parametrize(("engine", "word"), [("soge", "l_hard"), ("ocs-9.1", "global_l_hard")])
def test_a_built_in_rule_is_undone_by_what_it_reads(engine, word):
    first = findings(PACK, f"{word},pe_min", engine)[0]
    assert first.text == 'Users can bypass rule "route" with qalter, which may change l.'
    assert first.fix.endswith("jsv_allowed_mod pe_min")


def test_a_pe_is_open_only_with_both_of_its_words():
    assert "may change max_slots, pe, slots." in findings(PACK, "pe_name,pe_min", "soge")[0].text
    assert not any("bypass" in finding.text for finding in findings(PACK, "pe_name", "soge"))


@pytest.mark.parametrize("engine", ["univa", None])
def test_it_is_not_sure_of_an_engine_that_was_never_tried(engine):
    (found,) = findings(guarding("l"), "h", engine, "ok")
    assert "if this engine has" in found.text


def test_qalter_masterq_undoes_a_rule_on_queues():
    (found,) = findings(guarding("queues"), "h,masterq", "soge")
    assert found.fix.endswith("jsv_allowed_mod h")
