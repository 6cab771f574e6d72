"""What the solver remembers from one job to the next changes no answer, and takes little memory."""

import pytest

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.fit.request import Request
from jsvd.fit.solver import Fit
from jsvd.job.draft import Draft
from jsvd.policy.facts import Facts
from jsvd.rules import can_run
from jsvd.rules.pack import fitting
from tests.rig.offline_cluster import offline_snapshot, with_quota
from tests.rig.policy import draft_of, policy_of
from tests.rig.routing import in_use, plain_cluster

PLAIN = plain_cluster({"a.q": {}, "b.q": {}})


def test_a_quota_on_a_group_follows_the_group_of_each_job():
    crew = "name crew\ntype ACL\nfshare 0\noticket 0\nentries @chem\n"
    objects = with_quota("users @crew to slots=0", objects=PLAIN | {"userset": {"crew": crew}})
    cluster = offline_snapshot(objects)
    answers = [Fit(cluster, Request("ann", group)).possible() for group in ("chem", "bio", "chem")]
    assert answers == [False, True, False]


@pytest.mark.parametrize(("count", "kept"), [(2, True), (100, False)])
def test_only_a_short_list_of_queues_is_kept(count, kept):
    cluster, request = offline_snapshot(PLAIN), Request("ann", "chem", queues=("a.q",) * count)
    first, second = (Fit(cluster, request).eligibility.selection for _ in range(2))
    assert (first is second) == kept


@pytest.mark.parametrize(
    ("module", "rule"), [(can_run, 'use = "can-run"'), (fitting, 'use = "pack"\nwith.queues = ["a.q"]')]
)
@pytest.mark.parametrize(
    ("requests", "kept"),
    [("h_rt=60", True), (f"h_rt={'0' * 600}1", False), (",".join(["h_rt=1"] * 200), False)],
    ids=["small", "a long value", "many short values"],
)
def test_only_a_small_request_is_kept(monkeypatch, module, rule, requests, kept):
    solved = []
    monkeypatch.setattr(module, "Fit", lambda *arguments: solved.append(1) or Fit(*arguments))
    policy, cluster = policy_of(f"[[rule]]\n{rule}"), in_use(offline_snapshot(PLAIN), 0, {})
    for _ in range(2):
        draft = Draft(draft_of().params | {"l_hard": requests}, {})  # as a client may send it
        with OfflineEvaluator(policy) as evaluator:
            decision = evaluator.decide(draft, Facts(0, ("chem",), cluster=cluster), explaining=False)
        assert decision.verdict in ("accept", "correct")
    assert len(solved) == (1 if kept else 2)
