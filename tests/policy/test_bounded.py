"""What a large job may cost. Work is counted here; bench/bounded.py times it."""

import sys
import tracemalloc

import pytest

from jsvd.job.draft import Draft
from jsvd.policy.evaluate import drive, evaluate
from jsvd.policy.facts import Facts
from tests.rig.policy import policy_of

COSTLY = "each = 'env'\nwhen = 'any(a == item + a for a in env)'\n"


def large_job(policy, count):
    names = [f"k{n}" for n in range(count)]
    pairs = ",".join(f"{name}=1" for name in names)
    params = {"USER": "ann", "N": "job", "ac": pairs, "l_hard": f"h_rt=1,{pairs}", "l_soft": pairs}
    return Draft(params, dict.fromkeys(names, "1"), policy.resources, policy.dialect)


def judged(policy, count):
    policy = policy_of(policy) if isinstance(policy, str) else policy
    return drive(evaluate(policy, large_job(policy, count), Facts(0, ())), None)


def cost(policy, count):
    """The calls made, and the most memory held."""
    calls = 0

    def count_call(*_):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count_call)
    try:
        (result,) = judged(policy, count).results
    finally:
        sys.setprofile(None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert result.error is None
    return calls, peak


@pytest.mark.parametrize("table", ["ac", "env", "l", "soft"])
@pytest.mark.parametrize(
    "body",
    [
        "unset = 'TABLE.k*'",
        "each = 'TABLE'\nunset = 'TABLE.{item}'",
        "each = 'TABLE'\nset.TABLE.'{item}' = 2",
        "each = 'TABLE'\ndefault.TABLE.'x{item}' = 2",
        "each = 'TABLE'\nwhen = 'TABLE[item]'\nnote = '{item}'\nreject = '{item}'",
        "note = '{len(values(TABLE))}'",
    ],
)
def test_work_and_memory_grow_no_faster_than_the_job(table, body):
    policy = policy_of(f"[resources]\nk0 = 'int'\n[[rule]]\n{body.replace('TABLE', table)}")
    cost(policy, 5)
    for small, large in zip(cost(policy, 50), cost(policy, 500), strict=True):
        assert large < 15 * small


@pytest.mark.parametrize("action", ["reject = 'No.'", "unset = 'env.{item}'", "use = 'bind'"])
@pytest.mark.parametrize(("rule", "count"), [(COSTLY, 3000), ("each = 'env'\n", 10_001)])
def test_a_job_cannot_get_round_a_rule_by_being_too_large_for_it(action, rule, count):
    decision = judged(f"[[rule]]\non_error = 'skip'\n{rule}{action}", count)
    assert decision.verdict == "defer" and "again" not in decision.reasons[0]


def test_a_rule_that_only_notes_is_skipped_and_later_limits_hold():
    decision = judged(f"[[rule]]\non_error = 'skip'\n{COSTLY}note = 'x'\n[[rule]]\nreject = 'No.'", 3000)
    assert "too much work" in decision.results[0].error and decision.reasons == ["No."]


def test_audit_rules_use_none_of_the_enforced_rules_budget():
    audit = f"[[rule]]\nmode = 'audit'\n{COSTLY}reject = 'No.'\n"
    decision = judged(audit * 5 + "[[rule]]\neach = 'env'\nunset = 'env.{item}'", 3000)
    assert [result.outcome for result in decision.results] == ["error"] * 5 + ["correct"]


@pytest.mark.parametrize("action", ["note = '{ac}'", "set.env.'{item}' = '{params.ac}'", "unset = 'env.k*'"])
def test_an_action_on_the_whole_job_for_each_item_runs_out(action):
    assert "too much work" in judged(f"[[rule]]\neach = 'env'\n{action}", 3000).results[0].error
