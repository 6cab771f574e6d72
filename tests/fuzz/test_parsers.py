"""Damaged input gives a result that can be used, or one of our own errors."""

import random

import pytest

from jsvd.job.qsub import QsubError
from jsvd.queued.held_jobs import HeldJob
from tests.fuzz.target import mutated
from tests.fuzz.targets import TARGETS
from tests.rig.policy import draft_of


@pytest.mark.parametrize("name", TARGETS)
def test_only_the_parsers_own_error_comes_out(name):
    target, chance = TARGETS[name], random.Random(1)
    seeds = target.seeds()
    for seed in seeds:
        target.read(seed)
    taken = [target.takes(mutated(chance.choice(seeds), seeds, chance)) for _ in range(target.runs)]
    assert any(taken), "no damaged input reaches the code behind the parser"
    assert not (target.errors and all(taken)), "no input is damaged enough to be refused"


@pytest.mark.parametrize("option", ["-scope", "-bamount", "-dept"])
def test_another_engines_option_needs_its_value_on_univa_too(option):
    with pytest.raises(QsubError, match=f"{option} needs a value"):
        draft_of(f"-l h_rt=60 {option}", engine="univa")


def test_a_stored_hold_whose_range_has_no_end_is_read_at_once():
    others = {"user": "ann", "submitted": 1, "rules": [], "status": "held", "version": 1, "marks": [""] * 3}
    assert HeldJob(tasks=[(1, 10**15, 2)], **others).tasks_among({1, 2, 9}) == {1, 9}
