import pytest

from jsvd.policy.load import load_policy
from jsvd.protocol.encode import refusal_text
from jsvd.rules import BUILTINS
from tests.rig.common import open_directory
from tests.rig.daemon import write_files
from tests.rig.policy import decide, edits, policy_of

FAILING = "set.account = 'half'\nset.name = '{slots}'\n"  # a name cannot begin with a digit


def rules(*bodies, top=""):
    return top + "".join(f"\n[[rule]]\n{body}" for body in bodies)


def outcomes(decision):
    return [result.outcome for result in decision.results]


def test_a_rule_sees_the_edits_before_it_but_not_its_own():
    policy = rules("set.priority = -1", "set.priority = -2\nset.env.SEEN = '{priority}'\nnote = '{priority}'")
    decision = decide(policy)
    assert edits(decision) == {"priority": "-2", "env.SEEN": "-1"} and decision.notes == ["-1"]


def test_actions_go_in_the_order_unset_default_set():
    policy = rules("set.env.B = 'set'\ndefault.env = { A = 'default', B = 'default' }\nunset = 'env.*'")
    assert edits(decide(policy, "-v A=1,C=1 job.sh")) == {"env.A": "default", "env.B": "set", "env.C": None}


def test_default_leaves_what_the_job_gave():
    policy = rules("default = { l.h_rt = '1h', priority = -5, queues = 'a.q', pe = 'smp', slots = 2 }")
    assert decide(policy, "-l h_rt=5 -p -1 -q b.q -pe mpi 4 job.sh").verdict == "accept"
    assert edits(decide(policy))["slots"] == "2"


def test_all_reasons_are_given_and_a_rejection_outranks_a_deferral():
    decision = decide(rules("defer = 'Later.'", "reject = 'No.'", "reject = 'No.'", "set.priority = -1"))
    assert (decision.verdict, decision.reasons, decision.params) == ("reject", ["Later.", "No."], {})


def test_accept_skips_the_rules_below_and_clears_no_reason():
    assert decide(rules("accept = true", "reject = 'No.'")).verdict == "accept"
    assert decide(rules("reject = 'No.'", "accept = true", "reject = 'Never.'")).reasons == ["No."]


def test_a_failing_rule_defers_and_ends_the_evaluation():
    decision = decide(rules(FAILING, "reject = 'No.'"))
    assert decision.verdict == "defer" and outcomes(decision) == ["error"]
    assert "cannot set name" in decision.reasons[0] and "rule-1" in decision.reasons[0]


def test_a_skipped_rule_leaves_none_of_its_edits_or_reasons():
    decision = decide(rules(FAILING + "reject = 'No.'\non_error = 'skip'", "set.priority = -1"))
    assert edits(decision) == {"priority": "-1"}


def test_on_error_can_reject():
    assert decide(rules(FAILING + "on_error = 'reject'")).verdict == "reject"


def test_an_audit_rule_and_its_errors_change_nothing():
    audits = [f"mode = 'audit'\n{body}" for body in ("set.priority = -1", "reject = 'No.'", FAILING)]
    decision = decide(rules(*audits, "mode = 'audit'\naccept = true", "note = '{priority}'"))
    assert (decision.verdict, decision.notes) == ("accept", ["0"])
    assert outcomes(decision) == ["correct", "reject", "error", "accept", "unchanged"]


def test_an_audit_policy_is_evaluated_as_if_enforced_and_accepts():
    decision = decide(
        rules("set.priority = -1", "when = 'priority < 0'\nreject = 'No.'", top="mode = 'audit'")
    )
    assert (decision.verdict, decision.answer) == ("reject", "accept")


def test_a_let_keeps_its_value_for_later_rules_even_where_its_own_did_not_apply():
    policy = rules(
        "let.was = 'priority'\nwhen = 'false'\nnote = 'x'", "set.priority = -9", "note = '{let.was}'"
    )
    assert decide(policy, "-p -1 job.sh").notes == ["-1"]


def test_a_let_that_fails_is_an_error_only_where_it_is_read():
    policy = rules("let.x = '1 / priority'\nwhen = 'priority'\nnote = '{let.x}'", "note = '{let.x}'")
    assert outcomes(decide(policy)) == ["unmatched", "error"]


def test_each_repeats_a_rule_with_its_condition_and_templated_keys():
    policy = rules(
        "each = 'args'\nlet.n = 'upper(item)'\nwhen = \"item != 'b'\"\nset.env.'{let.n}' = '{item}'"
    )
    assert edits(decide(policy, "job.sh a b c")) == {"env.A": "a", "env.C": "c"}


def test_a_key_from_the_jobs_text_can_add_no_other_request():
    decision = decide(rules("each = 'args'\nset.l.'{item}' = 1"), "job.sh x=1,h_rt")
    assert decision.verdict == "defer" and "not a valid name" in decision.reasons[0]


def test_groups_that_could_not_be_looked_up_are_an_error_never_an_empty_list():
    decision = decide(rules("when = \"'staff' not in groups\"\nreject = 'No.'"), groups=None)
    assert decision.verdict == "defer" and "groups of alice could not be looked up" in decision.reasons[0]


def test_a_limit_passed_by_asking_for_nothing_is_pointed_out():
    limit = "when = \"l.h_rt > '1h'\"\nreject = 'No.'"
    assert "does not ask for l.h_rt" in decide(rules(limit)).results[0].details[0]
    assert decide(rules(limit), "-l h_rt=5 job.sh").results[0].details == ()


@pytest.mark.parametrize("beside", ["", "unset = ['env.NOPE']", "unset = ['pe']", "each = '[1, 2]'"])
def test_one_default_does_not_stand_in_for_another(beside):
    assert edits(decide(rules(f"default.pe = 'smp'\ndefault.slots = 4\n{beside}")))["slots"] == "4"


def test_of_several_defaults_the_first_counts_and_of_several_settings_the_last():
    policy = rules("each = 'args'\ndefault.ac.first = '{item}'\nset.ac.last = '{item}'")
    assert edits(decide(policy, "job.sh a b c")) == {"ac.first": "a", "ac.last": "c"}


@pytest.mark.parametrize("body", [FAILING, "note = '{1 / priority}'", "each = 'args'\nnote = 'x'"])
def test_a_fault_that_would_recur_does_not_say_to_try_again(body):
    decision = decide(rules("defer = 'Not now.'", body), ["job.sh", *["a"] * 10_001])
    text = refusal_text(decision.verdict, decision.reasons)
    assert decision.verdict == "defer" and "again" not in text and text.endswith("tell your administrator.")


def test_an_outage_says_to_try_again():
    assert decide(rules("note = '{groups}'"), groups=None).reasons[0].endswith("Please try again later.")


def test_a_let_for_a_message_is_computed_only_if_its_rule_applies():
    policy = policy_of(
        '[[rule]]\nlet.twice = "slots * 2"\nlet.more = "let.twice + 1"\nlet.wide = "slots > 1"\n'
        'when = "let.wide"\nset.slots = 8\nnote = "{let.more}"\n'
    )
    assert [name for name, _ in policy.rules[0].lets] == ["wide"]
    assert decide(policy, "-pe smp 2 job.sh").notes == ["5"]
    assert decide(policy).verdict == "accept"


@pytest.mark.parametrize(
    "reader",
    [
        'note = "{let.more}"',
        'let.same = "let.more"\n[[rule]]\nnote = "{let.same}"',
        'each = "[let.more]"\nnote = "{item}"',
        'include = "part.toml"\nwhen = "let.more == 3"',
        'use = "site.py:tell"',
    ],
)
def test_a_let_of_a_rule_that_does_not_apply_is_there_for_whatever_reads_it_later(reader):
    first = 'let.twice = "slots * 2"\nlet.more = "let.twice + 1"\nwhen = "slots > 1"\nreject = "{let.more}"'
    with open_directory() as directory:
        files = {
            "policy.toml": f"[[rule]]\n{first}\n[[rule]]\n{reader}\n",
            "part.toml": '[[rule]]\nnote = "3"\n',
            "site.py": "def tell(job, rule):\n    rule.note(rule.let.more)\n",
        }
        write_files(directory, files)
        assert decide(load_policy(directory / "policy.toml", BUILTINS)).notes == ["3"]
