"""What the daemon does for a job grows no faster than the job. Work is counted in calls, not timed."""

import logging
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.daemon.receipt import Receipt
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.service import Service
from jsvd.history.record import SIZE_LIMIT
from jsvd.policy.decision import RuleResult
from jsvd.policy.secrets import HIDDEN, Hider, Secrets
from tests.history.tools import text
from tests.rig.daemon import job_bytes, running_daemon
from tests.rig.policy import draft_of, policy_of


def calls_of(function):
    count = 0

    def profile(*_):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


def variables(count):
    return {f"V{number}": f"value-{number}-{'x' * (number % 40)}" for number in range(count)}


@pytest.fixture
def serve(tmp_path, monkeypatch, caplog):
    """Answers a job and records it, up to the history's backlog, which is returned."""
    caplog.set_level(logging.INFO)
    monkeypatch.setattr("jsvd.daemon.history.History._start", lambda _: None)

    def serve(policy, payload):
        service, receipt = Service(RunningPolicy(policy), tmp_path), Receipt(None)
        service.verify(payload, 0, 3000, receipt)
        receipt.settle(True)
        [(_, packed)] = service.recorder.history._backlog.items
        assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
        return packed

    return serve


@pytest.mark.parametrize("mode", ["enforce", "audit"])
@pytest.mark.parametrize(
    "action", ['note = "{item} is {env[item]}"', 'reject = "{env[item]}"', 'set.env."{item}" = "new"']
)
async def test_a_rule_on_each_variable_costs_linear_work(serve, action, mode):
    policy = policy_of(f'[[rule]]\nmode = "{mode}"\neach = "env"\n{action}')
    small, large = (calls_of(lambda n=n: serve(policy, job_bytes(variables(n)))) for n in (300, 3000))
    assert large < 12 * small


async def test_the_log_of_one_job_is_bounded_and_ends_with_its_verdict(serve, caplog):
    policy = policy_of('[[rule]]\neach = "env"\nnote = "{item} is {env[item]}"\n[[rule]]\nreject = "No."')
    serve(policy, job_bytes(variables(3000), JOB_ID=7))
    assert len(caplog.messages) == 202
    assert caplog.messages[199] == "job 7 of root: rule rule-1: V199 is (hidden)"
    assert caplog.messages[-2:] == [
        "job 7 of root: 2,800 more lines left out",
        "job 7 of root: rejected: No.",
    ]


async def test_one_long_text_noted_many_times_is_never_stored_or_logged_whole(serve, caplog):
    policy = policy_of('[[rule]]\neach = "env"\nnote = "{project}"')
    assert len(serve(policy, job_bytes(variables(4), P="p" * 100_000))) < SIZE_LIMIT
    assert max(map(len, caplog.messages)) < 2200


def test_hiding_a_text_costs_the_same_however_many_variables_the_job_has():
    def cost(count):
        secrets, draft = Secrets([], ["*"]), draft_of()
        draft.sent_env = variables(count)
        secrets.hide_in("first", draft)
        assert secrets.hide_in(f"{'p' * 4000} value-7-xxxxxxx", draft).endswith("p (hidden)")
        return calls_of(lambda: secrets.hide_in(f"{'p' * 4000} value-7-xxxxxxx", draft))

    assert cost(20_000) == cost(1000)


@pytest.mark.parametrize(
    "forms", [[f"{'a' * 32}{n}" for n in range(5000)], ["a" * n for n in range(4, 400)], ["a" * 20_000]]
)
def test_secrets_that_are_all_alike_cost_linear_work_and_stay_hidden(forms):
    hider, long = Hider(forms), "a" * 5000
    assert hider(long) == HIDDEN
    assert calls_of(lambda: hider(long)) < 40 * len(long)


@settings(max_examples=50)
@given(st.lists(st.text("abc", min_size=4, max_size=40), max_size=5), st.lists(st.text("abc ", max_size=9)))
def test_no_secret_survives_whatever_it_overlaps(forms, others):
    hidden = Hider(forms)("".join(map("".join, zip(forms * 2, others, strict=False))) + "".join(forms))
    assert not [form for form in forms if form in hidden]


def test_two_secrets_that_begin_alike_are_each_hidden_to_their_end():
    head = "h" * 31 + "-"
    assert Hider([f"{head}the-longer-one", f"{head}short"])(f"a {head}short b") == "a (hidden) b"


@pytest.mark.parametrize("copies", [1, 9])
def test_a_secret_that_repeats_itself_takes_no_other_text_with_it(copies):
    assert Hider(["hunter2" * 900])(f"a {'hunter2' * 900 * copies} b") == "a (hidden) b"


def test_a_result_grows_without_being_copied():
    result = RuleResult("rule", "enforce")
    result.add("notes", *"x" * 100)
    result.add("notes", "y")
    held = result.notes
    result.add("notes", "z")
    assert result.notes is held
    result.finish()
    assert result.notes == (*"x" * 100, "y", "z")


def test_the_log_hides_what_why_hides():
    rules = '[[rule]]\nset.env.DB_PASSWORD = "hunter22"\nnote = "gave hunter22"\n[[rule]]\nreject = "{args}"'
    with running_daemon(rules) as daemon:
        daemon.verify(JOB_ID=7, env={"API_TOKEN": "abcd1234"}, CMDARGS=1, CMDARG0="--token=abcd1234")
        daemon.wait_for_log("rejected: --token=(hidden)")
        for shown in (daemon.log, text("why", 7, daemon=daemon)):
            assert "--token=(hidden)" in shown and "gave (hidden)" in shown
            assert "abcd1234" not in shown and "hunter22" not in shown
