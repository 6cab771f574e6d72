"""A let that is computed after its rule's `when` gives the decision that it would give before."""

import random

import pytest

from jsvd.policy import load
from tests.rig.policy import decide, edits, policy_of

# Several of these fail for some of the jobs, and several read what an action changes.
VALUES = ("slots", "8 // (slots - 2)", "len(name)", "number(ac.n)", "len(l)", "(1 if l.h_vmem else 4)", "3")
ACTIONS = (
    *('set.name = "n{%s}"', 'set.ac.n = "{%s}"', 'set.slots = "{%s}"', 'default.l.h_vmem = "{%s}"'),
    *('note = "{%s}"', 'reject = "{%s}"'),
)
JOBS = (
    ("alice", "job.sh"),
    ("alice", "-pe smp 2 -ac n=x job.sh"),
    ("bob", "-pe smp 2 -ac n=5 -l h_vmem=60 job.sh"),
    ("alice", "-pe smp 4 -ac n=1 -scope master -l h_vmem=60 job.sh"),
)
HEAD = '[daemon]\nengine = "ocs"\n[[exception]]\nrules = ["r1"]\nusers = ["bob"]\nreason = "Agreed."\n'


def expression(chance, names):
    return " + ".join(chance.choices([*VALUES, *names[-4:] * 3], k=chance.randint(1, 2)))


def rule(chance, number, lets):
    """`lets` are those above it, and it adds its own."""
    lines, per_item = [f'[[rule]]\nname = "r{number}"'], []
    for letter in "abc"[: chance.randint(0, 3)]:
        lines.append(f'let.{letter}{number} = "{expression(chance, lets)}"')
        lets.append(f"let.{letter}{number}")
    if chance.random() < 0.2:
        lines.append(f'each = "[1, {expression(chance, lets)}]"')
        lines.append(f'let.own = "item + {expression(chance, lets)}"')
        per_item = ["let.own"]
    lines.append(f'when = "{expression(chance, lets + per_item)} {chance.choice("<>")} 4"')
    if chance.random() < 0.2:
        lines.append(f'mode = "warn"\nenforce_when = "{expression(chance, lets)} > 3"')
    lines.append(f'on_error = "{chance.choice(["skip", "reject", "defer"])}"')
    lines += [action % expression(chance, lets + per_item) for action in chance.sample(ACTIONS, 2)]
    return "\n".join([*lines, "accept = true\n" * (chance.random() < 0.2)])


def outcomes(policy):
    for user, line in JOBS:
        decision = decide(policy, line, user=user)
        results = [(one.rule, one.mode, one.outcome, one.error) for one in decision.results]
        yield decision.verdict, decision.reasons, decision.notes, edits(decision), results


@pytest.mark.parametrize("seed", range(3))
def test_generated_policies_decide_alike_either_way(monkeypatch, seed):
    chance, postponed = random.Random(seed), 0
    for _ in range(40):
        lets = []
        first = rule(chance, 0, lets)
        include = f'[[rule]]\ninclude = "part.toml"\nwhen = "{expression(chance, lets)} > 1"\n'
        files = {"part.toml": rule(chance, 1, lets) + rule(chance, 2, lets)}
        text = HEAD + first + include + rule(chance, 3, lets)
        policy = policy_of(text, files)
        with monkeypatch.context() as patch:
            patch.setattr(load, "postpone_lets", lambda rules: None)
            eager = policy_of(text, files)
        assert list(outcomes(policy)) == list(outcomes(eager)), (text, files)
        postponed += any(one.lets_after_when for one in policy.rules)
    assert postponed > 10


def test_it_is_there_for_a_rule_that_applies_only_to_some_of_the_tasks():
    policy = '[daemon]\nengine = "ocs"\n[[rule]]\nlet.others = "slots - 1"\nwhen = "l.h_vmem is None"\n'
    decision = decide(policy + 'reject = "{let.others} tasks lack h_vmem."', JOBS[-1][1])
    assert list(decision.reasons) == ["3 tasks lack h_vmem."]
