"""Exceptions, warn mode and `enforce_when`."""

import pytest

from tests.rig.policy import decide, edits, mistakes_of, policy_of

WEEK = '[[rule]]\nname = "week"\nwhen = "l.h_rt > \'168h\'"\nreject = "A week at most."\n'
LONG = "-l h_rt=200:00:00 job.sh"


def spare(body='users = ["alice"]', rules='["week"]'):
    return f'[[exception]]\nrules = {rules}\nreason = "Thesis."\n{body}\n'


def outcome(policy, line=LONG, **facts):
    return decide(policy, line, **facts).results[0].outcome


def test_any_one_name_is_enough_and_only_a_rule_that_applies_is_excepted():
    policy = policy_of(WEEK + spare('users = "alice, eve"\ngroups = ["bio"]\nprojects = ["big"]', '"w*"'))
    assert decide(policy, LONG).verdict == "accept"
    assert decide(policy, LONG).results[0].details == ("An exception spares this job: Thesis.",)
    assert outcome(policy, user="eve") == outcome(policy, user="bob", groups=("x", "bio")) == "excepted"
    assert outcome(policy, f"-P big {LONG}", user="bob") == "excepted"
    assert outcome(policy, user="bob") == "reject"
    assert outcome(policy, "job.sh") == "unmatched"
    assert {"user", "groups", "project"} <= policy.dependencies.reads
    assert "project" in policy.dependencies.guards


@pytest.mark.parametrize(
    ("until", "last", "after"),
    [
        ('"2027-03-15"', "2027-03-15 23:59:59", "2027-03-16 00:00"),
        ("2027-03-15", "2027-03-15 23:59:59", "2027-03-16 00:00"),
        ('"2027-03-15 18:00"', "2027-03-15 17:59:59", "2027-03-15 18:00"),
    ],
)
def test_until(until, last, after):
    older = spare('users = ["alice"]\nuntil = 2020-01-01')
    policy = policy_of(WEEK + spare(f'users = ["alice"]\nuntil = {until}') + older)
    assert (outcome(policy, at=last), outcome(policy, at=after)) == ("excepted", "reject")


def test_unknown_groups_defer_only_those_who_might_be_excepted_by_them():
    policy = policy_of(WEEK + spare('users = ["alice"]\ngroups = ["bio"]'))
    assert decide(policy, LONG, groups=None).verdict == "accept"
    assert decide(policy, LONG, groups=None, user="bob").verdict == "defer"
    assert decide(policy, groups=None, user="bob").verdict == "accept"


def test_a_rule_that_fails_does_not_hold_up_those_excepted_from_it():
    text = '[lookup.x]\nfile = "x.json"\n[[rule]]\nname = "week"\nwhen = "user in lookup.x"\nreject = "No."\n'
    assert [decide(text + spare(), user=user).verdict for user in ("alice", "bob")] == ["accept", "defer"]


def test_each_and_use_are_excepted_too():
    each = '[[rule]]\nname = "week"\neach = "args"\nwhen = "item == \'x\'"\nreject = "No."\n' + spare()
    assert [outcome(each, f"job.sh a {last}") for last in "xy"] == ["excepted", "unmatched"]
    bind = '[[rule]]\nname = "week"\nuse = "bind"\n' + spare()
    assert [bool(edits(decide(bind, user=user))) for user in ("alice", "bob")] == [False, True]


@pytest.mark.parametrize(
    "staging", [spare('groups = ["bio"]'), "mode = 'warn'\nenforce_when = \"'chem' in groups\""]
)
def test_unknown_groups_defer_no_job_that_each_finds_nothing_in(staging):
    policy = '[[rule]]\nname = "week"\neach = "args"\nwhen = "item == \'x\'"\nreject = "No."\n' + staging
    assert [decide(policy, f"job.sh {arg}", groups=None).verdict for arg in "xy"] == ["defer", "accept"]
    assert decide(policy, "job.sh y x", groups=("chem",)).verdict == "reject"


def test_warnings_have_the_line_of_their_own_exception():
    text = (
        spare()
        + WEEK
        + spare('users = ["a"]\nuntil = 2020-01-01', '["weak"]')
        + spare('users = "b"\nuntil = 9999-12-31')
    )
    assert [(one.line, one.message) for one in policy_of(text).warnings] == [
        (10, "weak names no rule. Did you mean week?"),
        (13, "this exception expired on 2020-01-01: remove it, or extend it."),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (spare(""), "say whom"),
        (spare('user = ["a"]'), "Did you mean users?"),
        (spare('users = ["a*"]'), "give each name in full"),
        (spare('users = ["a"]\nuntil = "15/03/2027"'), "write it like 2027-03-15"),
        (spare('users = ["a"]\nuntil = 2027'), "expected a day"),
        (spare(rules="[]"), "cannot be empty"),
        (spare().replace('reason = "Thesis."', ""), "this key is needed"),
        (spare().replace("[[exception]]", "[exception]"), "two brackets"),
        ('each = "args"\nmode = "warn"\nenforce_when = "item"', "cannot read item"),
    ],
)
def test_mistakes(text, message):
    assert message in mistakes_of(WEEK + text)[0].message


def test_warn_takes_the_job_and_gives_the_text_as_a_note():
    text = WEEK + 'mode = "warn"\nset.account = "x"\naccept = true\ndescription = "Agreed."\n'
    decision = decide(text + '[[rule]]\nset.project = "p"', LONG)
    assert (decision.notes, edits(decision)) == (["A week at most."], {"project": "p"})
    result = decision.results[0]
    assert (result.mode, result.outcome, result.reasons, result.details) == (
        "warn",
        "reject",
        (),
        ("Agreed.",),
    )
    assert decide('mode = "audit"\n' + text, LONG).notes == []
    assert "is not one of" in mistakes_of('mode = "warn"')[0].message


@pytest.mark.parametrize("mode", ["warn", "audit"])
def test_enforce_when(mode):
    policy = policy_of(
        WEEK + f"mode = '{mode}'\nenforce_when = \"'chem' in groups or now >= '2027-04-01 00:00'\""
    )
    assert decide(policy, LONG).verdict == "reject"
    assert decide(policy, LONG, groups=("bio",)).verdict == "accept"
    assert decide(policy, LONG, groups=("bio",), at="2027-04-01 00:00").verdict == "reject"
    assert decide(policy, LONG, groups=None).verdict == "defer"
    assert policy.dependencies.clock and "groups" in policy.dependencies.guards


def test_a_failure_counts_in_the_mode_that_the_rule_has_for_the_job():
    policy = policy_of(WEEK + "mode = 'warn'\nenforce_when = \"user == 'bob'\"")
    warned, refused = (decide(policy, "-l h_rt=-5 job.sh", user=user) for user in ("alice", "bob"))
    assert (warned.verdict, refused.verdict, warned.notes) == ("accept", "reject", refused.reasons)


def test_enforce_when_without_a_mode_is_pointed_out():
    assert (
        "enforced for every job anyway" in policy_of(WEEK + 'enforce_when = "slots > 1"').warnings[0].message
    )
