"""Each step of `pack`, on both sides of its boundary. Unless a case says otherwise it is Tuesday, 10:00."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.cluster.current_usage import Usage, carry_idle_times
from jsvd.fit.request import request_of
from jsvd.fit.solver import Fit
from jsvd.job.job import Job
from jsvd.policy.facts import Counters, Facts, LookupReading
from tests.rig.accounts import USERS
from tests.rig.offline_cluster import offline_snapshot
from tests.rig.policy import TUESDAY, decide, draft_of, edits, policy_of
from tests.rig.routing import in_use, plain_cluster, plain_snapshot, stamp, time_zone
from tests.rig.simulated import cases

PLAIN = plain_snapshot({"a.q": {}, "b.q": {}})  # 16 slots each
PRIME = 'prime = "Mon-Fri 08:00-18:00"\n'
IDS = itertools.count(1)


def policy(a="", rest="", b=""):
    tables = [
        f'{{ name = "{name}"{", " * bool(own)}{own} }}'
        for name, own in (("a.q", a), ("b.q", b))
        if own is not None
    ]
    return f'[[rule]]\nname = "route"\nuse = "pack"\n[rule.with]\nqueues = [{", ".join(tables)}]\n{rest}\n'


def usage(at=TUESDAY, snapshot=PLAIN, b=None, **a):
    return in_use(snapshot, stamp(at), {"a.q": a, "b.q": b or {}})


def outcome(decision):
    """The queue, and the start if one was set; or the verdict."""
    if decision.verdict != "correct":
        return decision.verdict
    return " ".join(edits(decision).values())


def route(text, options="", **facts):
    return outcome(decide(text, f"{options} job.sh", **facts))


class Site:
    """Evaluates and commits as the daemon does."""

    def __init__(self, text, cluster):
        self.policy, self.cluster, self.counters = policy_of(text), cluster, Counters()

    def decide(self, options="", at=TUESDAY, job_id=None, **who):
        draft = draft_of(f"{options} job.sh", **who)
        draft.sent["JOB_ID"] = draft.params["JOB_ID"] = str(job_id or next(IDS))
        facts = Facts(stamp(at), cluster=self.cluster, counters=self.counters)
        return OfflineEvaluator(self.policy).decide(draft, facts).commit(facts)

    def send(self, options="", count=1, **job):
        return "".join(outcome(self.decide(options, **job))[0] for _ in range(count))


# Step 1: fit.


def test_an_unseen_par_is_allowed_for_only_where_the_job_would_otherwise_be_rejected():
    cluster = offline_snapshot(plain_cluster({"a.q": {}, "b.q": {"slots": 12}}), "ocs")
    routed = [route(policy(), f"-pe smp {slots}", cluster=cluster) for slots in (8, 12, 13, 17, 25)]
    assert routed == ["a.q", "b.q", "a.q", "b.q", "reject"]
    assert route(policy(), "-pe smp 13", cluster=PLAIN) == "reject"
    assert route(policy(b=None), "-q a.q,b.q -pe smp 12", cluster=cluster) == "b.q"


@pytest.mark.parametrize("cluster", [None, usage()], ids=["no snapshot", "snapshot"])
@pytest.mark.parametrize(
    ("limit", "inside", "outside"),
    [
        ("max_slots = 4", "-pe smp 4", "-pe smp 5"),
        ("min_slots = 4", "-pe smp 4", "-pe smp 3"),
        ("max_slots = 4", "-pe smp 4-8", "-pe smp 5-8"),
        ('max_runtime = "1h"', "-l h_rt=1:00:00", "-l h_rt=1:00:01"),
        ('max_runtime = "1h"', "-l s_rt=1:00:00", "-l s_rt=1:00:01"),
        ('max_runtime = "1h"', "-l h_rt=1", "-l h_rt=INFINITY"),
        ('min_runtime = "1h"', "-l h_rt=1:00:00", "-l h_rt=0:59:59"),
        ('max_memory = "4G"', "-l h_vmem=4G", "-l h_vmem=4097M"),
        ('min_memory = "4G"', "-l h_vmem=4G", "-l h_vmem=4g"),
        ('min_memory = "4G"', "-l h_vmem=1T", ""),
    ],
)
def test_a_job_fits_within_the_minima_and_maxima(cluster, limit, inside, outside):
    assert route(policy(limit), inside, cluster=cluster) == "a.q"
    assert route(policy(limit), outside, cluster=cluster) == "b.q"


def test_the_memory_resource_can_be_another():
    text = policy('max_memory = "4G"', 'memory_resource = "mf"')
    assert [route(text, f"-l {asked}") for asked in ("h_vmem=5G", "mem_free=5G")] == ["a.q", "b.q"]


def test_an_access_list_admits_its_users_and_any_member_of_its_groups():
    text = policy('users = "bob", groups = ["bio"]')
    assert route(text) == "b.q"
    assert route(text, user="bob") == route(text, groups=("chem", "bio")) == "a.q"
    assert route(text, groups=None) == "defer"


def test_names_may_be_listed_in_one_string():
    text = policy('users = "bob, eve", groups = ["bio,geo"]')
    assert [route(text, user=user) for user in ("bob", "eve", "dan")] == ["a.q", "a.q", "b.q"]
    assert route(text, groups=("geo",)) == "a.q"


@pytest.mark.parametrize(
    ("settings", "inside", "outside"),
    [
        ({"h_rt": "1:00:00"}, "-l h_rt=3600", "-l h_rt=3601"),
        ({"h_vmem": "4G"}, "-l h_vmem=4G", "-l h_vmem=4097M"),
        ({"h_fsize": "4G"}, "-l h_fsize=4G", "-l h_fsize=4097M"),
        ({"slots": 4}, "-pe smp 4", "-pe smp 5"),
        ({"pe_list": "smp"}, "-pe smp 2", "-pe mpi 2"),
        ({"pe_list": "smp"}, "-l new=1 -pe smp 2", "-l new=1 -pe mpi 2"),
        ({"hostlist": "fzn1"}, "-l hostname=fzn1", "-l hostname=fzn2"),
    ],
)
def test_the_clusters_own_limits_bind_whatever_the_options_allow(settings, inside, outside):
    cluster = plain_snapshot({"a.q": settings, "b.q": {}})
    text = policy('max_memory = "9G", max_slots = 9')
    assert [route(text, job, cluster=cluster) for job in (inside, outside)] == ["a.q", "b.q"]


@pytest.mark.parametrize("options", ["", "-l newer_than_the_snapshot=1"])
def test_the_clusters_access_lists_bind(options):
    cluster = plain_snapshot({"a.q": {"user_lists": "physics"}, "b.q": {}})
    assert route(policy(), options, cluster=cluster, user="fzann", groups=("fzphys",)) == "a.q"
    assert route(policy(), options, cluster=cluster) == "b.q"


@pytest.mark.parametrize(("qtype", "queues"), [("BATCH", ["a.q", "b.q"]), ("INTERACTIVE", ["b.q", "a.q"])])
def test_a_job_goes_only_to_a_queue_of_its_type(qtype, queues):
    cluster = plain_snapshot({"a.q": {"qtype": qtype}, "b.q": {"qtype": "BATCH INTERACTIVE"}})
    assert [route(policy(), client, cluster=cluster) for client in ("qsub", "qrsh")] == queues


def test_a_rejection_names_six_queues_at_most():
    text = f'[[rule]]\nuse = "pack"\nwith = {{ max_slots = 1, queues = {[f"q{n}" for n in range(9)]} }}'
    (reason,) = decide(text, "-pe smp 2 job.sh").reasons
    assert reason.endswith("q5: it takes at most 1 slot, not 2. And 3 more.")


def test_a_queue_that_the_cluster_lacks_is_passed_over():
    assert route(policy(), cluster=plain_snapshot({"b.q": {}})) == "b.q"


def test_a_job_without_a_runtime_is_as_long_as_the_queue_lets_it_be():
    def under(h_rt):
        return route(policy('max_runtime = "4h"'), cluster=plain_snapshot({"a.q": {"h_rt": h_rt}, "b.q": {}}))

    assert [under(h_rt) for h_rt in ("4:00:00", "4:00:01", "INFINITY")] == ["a.q", "b.q", "b.q"]


def test_without_a_snapshot_no_job_is_refused_for_a_runtime_that_only_the_snapshot_knows():
    text = policy(rest='dedicated = "Sat"', b=None)
    assert route(text) == "a.q"
    assert route(text, cluster=PLAIN) == "reject"
    assert route(policy('max_runtime = "4d"', 'dedicated = "Sat"', None)) == "a.q 2027-03-07 00:00"


def test_a_job_that_fits_nowhere_is_told_each_limit_that_it_missed():
    decision = decide(policy('max_runtime = "1h"'), "-pe smp 9 -l h_rt=2:00:00 job.sh", cluster=PLAIN)
    assert decision.verdict == "reject"
    assert decision.reasons == [
        "No queue takes this job. a.q: it takes a runtime of at most 1:00:00, not h_rt=2:00:00. "
        "b.q: smp keeps a job on one host, and b.q allows 8 slots on a host."
    ]


@pytest.mark.parametrize("full", [(), ("short.q", "gpu.q"), ("short.q", "gpu.q", "himem.q", "long.q")])
def test_can_run_agrees_with_the_queue_chosen_and_the_daemon_chooses_as_check_does(full):
    cluster = in_use(offline_snapshot(), stamp(TUESDAY), {name: {"free": 0} for name in full})
    text = policy_of('[[rule]]\nuse = "pack"\nwith.queues = ["gpu.q", "short.q", "himem.q", "long.q"]')
    routed = set()
    for case in (case for case in cases() if case["truth"] != "qmaster-rejects"):
        daemon, check = (
            OfflineEvaluator(text).decide(
                draft_of([*case["args"], "job.sh"], user=case["user"], group=USERS[case["user"]]),
                Facts(stamp(TUESDAY), cluster=cluster),
                explaining,
            )
            for explaining in (False, True)
        )
        assert (daemon.params, daemon.reasons, daemon.notes) == (check.params, check.reasons, check.notes)
        request = request_of(Job(check.draft))
        fit = Fit(cluster, request._replace(immediate=False))
        if check.verdict == "reject":
            assert not any(fit.possible(name) for name in cluster.queues), case
        else:
            (queue,) = {entry.partition("@")[0] for entry in request.queues}
            assert fit.possible(queue), case
            routed.add(queue)
    assert routed == set(cluster.queues)


def test_what_can_run_agreed_to_is_forgotten_with_the_configuration():
    site = Site(policy(), PLAIN)
    assert site.send("-pe smp 8", 2) == "aa"
    site.cluster = plain_snapshot({"a.q": {"slots": 4}, "b.q": {}})
    assert site.send("-pe smp 8") == "b"


# Which jobs, and among which queues.


@pytest.mark.parametrize(
    ("options", "queues"),
    [
        ("-q b.q", "accept"),
        ("-q b.q,a.q", "a.q"),
        ("-q '*.q'", "a.q"),
        ("-q 'b*'", "b.q"),
        ("-q '(b*'", "a.q"),
        ("-l qname=b.q", "b.q"),
        ("-q other.q", "accept"),
        ("-q other.q,b.q", "b.q"),
        ("-q a.q@fzn1,b.q", "a.q@fzn1"),
        ("-q '*@fzn1,*@fzn2'", "a.q@fzn1"),
        ("-q '*@fzn2'", "b.q@fzn2"),
        ("-q other.q,a.q -pe smp 9", "other.q"),
        ("-q a.q -pe smp 9", "reject"),
        ("-q other.q,b.q,a.q -l qname=a.q -pe smp 9", "reject"),
        ("-q other.q,b.q,a.q -l 'qname=a.q|other.q' -pe smp 9", "other.q"),
        ("-soft -q b.q", "a.q"),
        ("-ar 5", "accept"),
    ],
)
def test_a_job_that_names_queues_is_fitted_among_those_and_keeps_its_hosts(options, queues):
    cluster = plain_snapshot({"a.q": {"hostlist": "fzn1"}, "b.q": {}, "other.q": {}})
    assert route(policy(), options, cluster=cluster) == queues


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([f"a*{n}" for n in range(300)], "patterns are over 1,000 characters"),
        ([f"{queue}@node{n}" for n in range(900) for queue in ("a.q", "b.q")], "900 instances of a.q"),
    ],
)
def test_a_list_of_queues_too_long_to_route_is_rejected_with_the_fix(entries, words):
    decision = decide(policy(), ["-q", ",".join(entries), "job.sh"])
    assert decision.verdict == "reject" and words in decision.reasons[0]


def test_a_long_list_that_needs_no_change_is_taken():
    assert route(policy(), "-q " + ",".join(f"a.q@node{n}" for n in range(900))) == "accept"


def test_a_client_jsv_does_nothing():
    assert route(policy("max_slots = 1", b=None), "-pe smp 2", side="client") == "accept"


# Step 2: dedicated time.


@pytest.mark.parametrize(
    ("at", "runtime", "expected"),
    [
        ("10:00:00", "2:00:00", "a.q"),
        ("10:00:00", "2:00:01", "a.q 2027-03-02 14:00"),
        ("11:59:59", "1", "a.q"),
        ("12:00:00", "0", "a.q 2027-03-02 14:00"),
        ("13:59:59", "1", "a.q 2027-03-02 14:00"),
        ("14:00:00", "6:00:00", "a.q"),
        ("10:00:00", "6:00:01", "a.q 2027-03-02 21:00"),
        ("10:00:00", "INFINITY", "a.q 2027-03-02 21:00"),
    ],
)
def test_a_job_must_end_before_dedicated_time(at, runtime, expected):
    text = policy(rest='dedicated = ["2027-03-02 12:00-14:00", "2027-03-02 20:00-21:00"]')
    assert route(text, f"-l h_rt={runtime}", at=f"2027-03-02 {at}") == expected


def test_dedicated_time_binds_only_the_queues_that_it_covers():
    text = policy(rest='dedicated = [{ window = "Tue 11:00-12:00", queues = ["a.q"] }]')
    assert [route(text, f"-l h_rt={runtime}") for runtime in (3600, 3601)] == ["a.q", "b.q"]


def test_a_job_longer_than_every_gap_is_rejected():
    text = policy(rest='dedicated = "Sat 08:00-12:00"')
    assert route(text, "-l h_rt=164:00:00") == "a.q 2027-03-06 12:00"
    assert decide(text, "-l h_rt=166:00:00 job.sh").reasons == [
        "A job of 166:00:00 can never start in a.q: it would always run into dedicated time. "
        "Ask for a shorter runtime with -l h_rt."
    ]


# Step 3: prime time.


@pytest.mark.parametrize(
    ("more", "at", "runtime", "start"),
    [
        ("", "03-02 10:00", "2:00:00", None),
        ("", "03-02 10:00", "2:00:01", "03-02 16:00"),
        ("", "03-02 16:00", "14:00:00", None),
        ("", "03-02 15:59:59", "14:00:00", "03-02 16:00"),
        ("", "03-02 18:00", "16:00:00", None),
        ("", "03-02 18:00", "16:00:01", "03-05 16:00"),
        ("", "03-02 06:00", "4:00:00", None),
        ("", "03-02 06:00", "4:00:01", "03-02 16:00"),
        ("", "03-02 10:00", "64:00:00", "03-05 16:00"),
        ("holidays = [2027-03-02]", "03-02 10:00", "24:00:00", None),
        ("holidays = [2027-03-02]", "03-02 10:00", "24:00:01", "03-05 16:00"),
        ('holidays = "2027-03-04 to 2027-03-05"', "03-02 10:00", "100:00:00", "03-03 16:00"),
        ("drain_before_nonprime = true", "03-02 17:00", "1:00:00", None),
        ("drain_before_nonprime = true", "03-02 17:00", "1:00:01", "03-02 18:00"),
        ("drain_before_nonprime = true", "03-02 10:00", "3:00:00", "03-02 18:00"),
        ("exempt = \"user == 'alice'\"", "03-02 10:00", "99:00:00", None),
        ("exempt = \"user == 'bob'\"", "03-02 10:00", "3:00:00", "03-02 16:00"),
        ('exempt = "True"\ndedicated = "Tue 11:00-12:00"', "03-02 10:00", "9:00:00", "03-02 12:00"),
        ('dedicated = "Tue 20:00-21:00"', "03-02 10:00", "5:00:00", "03-02 21:00"),
    ],
)
def test_only_so_much_of_a_run_may_fall_in_prime_time(more, at, runtime, start):
    text = policy('prime_runtime = "2h"', PRIME + more, None)
    assert route(text, f"-l h_rt={runtime}", at=f"2027-{at}") == (f"a.q 2027-{start}" if start else "a.q")


def test_a_job_that_no_weekend_holds_is_rejected_with_the_limit():
    decision = decide(policy('prime_runtime = "2h"', PRIME, None), "-l h_rt=66:00:00 job.sh")
    assert "can never start in a.q" in decision.reasons[0]
    assert "at most 2:00:00 in prime time" in decision.reasons[0]


def test_a_rejection_is_not_held_against_a_shorter_job_or_a_later_week():
    site = Site(policy("prime_runtime = 0", PRIME + "holidays = [2028-04-14]", None), None)
    assert site.send("-l h_rt=80:00:00", 2) + site.send("-l h_rt=62:00:00") == "rra"
    assert outcome(site.decide("-l h_rt=80:00:00", "2027-06-01 10:00")) == "a.q 2028-04-13 18:00"


def test_the_users_own_start_is_judged_and_only_ever_put_later():
    text = policy('prime_runtime = "2h"', PRIME, None)
    assert route(text, "-l h_rt=8:00:00 -a 202703022000") == "a.q"
    assert route(text, "-l h_rt=8:00:00 -a 202703040900") == "a.q 2027-03-04 16:00"
    assert route(text, "-l h_rt=8:00:00 -a 202703012000") == "a.q 2027-03-02 16:00"


def test_an_interactive_job_that_cannot_start_now_is_told_when_to_come_back():
    decision = decide(policy('prime_runtime = "2h"', PRIME, None), "qrsh -l h_rt=3:00:00")
    assert decision.verdict == "defer"
    assert decision.reasons[0].endswith("Try again at Tue 2027-03-02 16:00.")


EARLY = policy('prime_runtime = 0, early_nonprime = "30m", idle_for = "10m"', PRIME, None)


@pytest.mark.parametrize(
    ("at", "queue", "early"),
    [
        ("17:30:00", {"idle_since": "17:20:00"}, True),
        ("17:29:59", {"idle_since": "17:00:00"}, False),
        ("17:30:00", {"idle_since": "17:20:01"}, False),
        ("17:30:00", {"idle_since": "17:00:00", "used": 1}, False),
        ("17:30:00", None, False),
    ],
)
def test_an_idle_queue_begins_its_nonprime_time_early(at, queue, early):
    at = f"2027-03-02 {at}"
    cluster = queue and usage(at, **queue | {"idle_since": stamp(f"2027-03-02 {queue['idle_since']}")})
    assert route(EARLY, "-l h_rt=5:00:00", at=at, cluster=cluster) == "a.q" + " 2027-03-02 18:00" * (
        not early
    )


def test_idleness_lets_no_job_into_dedicated_time_and_says_nothing_of_a_later_start():
    facts = {"at": "2027-03-02 17:30", "cluster": usage("2027-03-02 17:30", idle_since=stamp(TUESDAY))}
    text = EARLY + 'dedicated = "Tue 19:00-20:00"'
    assert route(text, "-l h_rt=5:00:00", **facts) == "a.q 2027-03-02 20:00"
    assert route(EARLY, "-l h_rt=5:00:00 -a 202703031730", **facts) == "a.q 2027-03-03 18:00"


def test_a_job_routed_to_a_queue_ends_its_idleness_even_if_no_reading_sees_it():
    def submit(clock, options="-l h_rt=5:00:00"):
        site.cluster = usage(f"2027-03-02 {clock}", idle_since=stamp(TUESDAY))
        return outcome(site.decide(options, f"2027-03-02 {clock}"))

    site = Site(EARLY.replace("prime_runtime = 0", 'prime_runtime = "1m"'), None)
    late = "a.q 2027-03-02 17:59"
    assert submit("17:30", "-l h_rt=60") == "a.q"
    assert list(map(submit, ("17:30", "17:39", "17:40"))) == [late, late, "a.q"]


def test_nonprime_time_that_began_early_goes_on_for_later_jobs_of_that_day():
    def submit(at, used):
        site.cluster = usage(at, used=used, idle_since=stamp(TUESDAY))
        return outcome(site.decide("-l h_rt=5:00:00", at))

    site = Site(EARLY, None)
    assert [submit(f"2027-03-02 17:3{n}", used=n) for n in range(3)] == ["a.q"] * 3
    assert submit("2027-03-03 17:30", used=1) == "a.q 2027-03-03 18:00"


def test_a_job_waits_in_a_full_queue_rather_than_a_disabled_one():
    assert route(policy(), cluster=usage(enabled=False, b={"used": 16})) == "b.q"
    assert route(policy(), cluster=usage(enabled=False, b={"enabled": False})) == "a.q"


def occupied(snapshot, instances, left):
    """`instances` is {queue: [(state, used, hosts)]}, and `left` the free slots of each host."""
    rows = {name: [[state, used, 0, 8, "", on] for state, used, on in own] for name, own in instances.items()}
    occupancy = {"instances": rows, "on_hosts": {"slots": [[n, False, host] for host, n in left.items()]}}
    occupancy |= {"global": {}, "in_queues": {}, "pe_slots": {}}
    document = usage(snapshot=snapshot).usage.document | {"occupancy": occupancy}
    return snapshot.with_usage(Usage.from_document(document))


def test_room_is_on_hosts_that_have_it_too():
    apart = plain_snapshot({"a.q": {"hostlist": "fzn1"}, "b.q": {}})
    idle = {"a.q": [("", 0, "fzn1")], "b.q": [("", 0, "fzn1 fzn2")]}
    assert route(policy(), cluster=occupied(apart, idle, {"fzn1": 0})) == "b.q"
    assert Site(policy(), occupied(apart, idle, {"fzn1": 2, "fzn2": 1})).send(count=5) == "aabaa"
    split = occupied(PLAIN, {"a.q": [("", 5, "fzn1 fzn2")], "b.q": idle["b.q"]}, {})
    assert [route(policy(), f"-pe {pe} 4", cluster=split) for pe in ("smp", "mpi")] == ["b.q", "a.q"]


def test_a_job_does_not_wait_where_its_host_is_closed():
    instances = {"a.q": [("D", 0, "fzn1"), ("", 8, "fzn2")], "b.q": [("", 8, "fzn1 fzn2")]}
    cluster = occupied(PLAIN, instances, {})
    assert [route(policy(), f"-l h={host}", cluster=cluster) for host in ("fzn1", "fzn2")] == ["b.q", "a.q"]


@pytest.mark.parametrize("queues", ["-q b.q", "-q other.q"])
def test_a_master_queue_does_not_get_round_a_queues_bounds(queues):
    job = decide(policy("max_slots = 1"), f"-pe mpi 2 {queues} -masterq a.q job.sh")
    assert job.params == {"masterq": None}


def test_idleness_is_carried_from_reading_to_reading_until_one_finds_a_job():
    previous, found = None, []
    for second, used in enumerate((0, 0, 1, 0, 0)):
        document = in_use(PLAIN, second, {"a.q": {"used": used}}).usage.document
        previous = Usage.from_document(carry_idle_times(document, previous))
        found.append(document["queues"]["a.q"].get("idle_since"))
    assert found == [None, 0, None, None, 3]


@pytest.mark.parametrize(
    ("friday", "hours"), [("2027-03-05", 62), ("2027-03-26", 61), ("2027-10-29", 63)], ids=str
)
def test_the_weekend_is_as_long_as_the_clocks_make_it(friday, hours):
    with time_zone("Europe/Berlin"):
        text = policy("prime_runtime = 0", PRIME, None)
        assert route(text, f"-l h_rt={hours}:00:00", at=f"{friday} 10:00") == f"a.q {friday} 18:00"
        assert friday not in route(text, f"-l h_rt={hours}:00:01", at=f"{friday} 10:00")


def test_a_start_is_never_a_time_that_the_clocks_show_twice():
    with time_zone("Europe/Berlin"):
        text = policy(rest='dedicated = "Sun 00:00-02:30"')
        assert route(text, "-l h_rt=60", at="2027-10-24 01:00") == "a.q 2027-10-24 02:30"
        assert route(text, "-l h_rt=60", at="2027-10-31 01:00") == "a.q 2027-10-31 03:00"


# Step 4: room.


@pytest.mark.parametrize(
    ("limit", "queue", "expected"),
    [
        ("", {"used": 12}, "a.q"),
        ("", {"used": 13}, "b.q"),
        ("", {"enabled": False}, "b.q"),
        ("max_jobs = 3", {"jobs_by_user": {"bob": 2}}, "a.q"),
        ("max_jobs = 3", {"jobs_by_user": {"bob": 2, "eve": 1}}, "b.q"),
    ],
)
def test_a_queue_must_be_enabled_and_have_room(limit, queue, expected):
    assert route(policy(limit), "-pe smp 4", cluster=usage(**queue)) == expected


def test_a_burst_spreads_and_the_rest_wait_in_the_first_queue():
    assert Site(policy(), usage(used=4)).send("-pe smp 4", 9) == "aaabbbbaa"


def test_a_new_reading_clears_the_charges_of_only_the_jobs_before_it():
    site = Site(policy(), usage())
    assert site.send("-pe smp 8", at="2027-03-02 10:00:01") == "a"
    assert site.send("-pe smp 8", at="2027-03-02 10:00:15") == "a"
    site.cluster = usage("2027-03-02 10:00:15")
    assert site.send("-pe smp 8", 2, at="2027-03-02 10:00:17") == "ab"


def test_a_job_that_is_retracted_is_no_longer_charged():
    site = Site(policy(), usage(used=15))
    site.decide().retract(Facts(stamp(TUESDAY), counters=site.counters))
    assert site.send(count=2) == "ab"


@pytest.mark.parametrize("step", [-3600, 7 * 86400])
def test_charges_outlast_a_step_of_the_clock(step):
    site = Site(policy(), usage(used=15))
    assert site.send() == "a"
    facts = Facts(stamp(TUESDAY) + 1 + step, cluster=site.cluster, counters=site.counters, clock_step=step)
    assert outcome(OfflineEvaluator(site.policy).decide(draft_of(), facts)) == "b.q"


def test_charges_lapse_when_no_new_reading_comes():
    site = Site(policy(), usage(used=15))
    clocks = ("10:00:00", "10:15:00", "10:15:01", "10:15:02")
    assert "".join(site.send(at=f"2027-03-02 {clock}") for clock in clocks) == "abab"


@pytest.mark.parametrize(("array", "then"), [("-t 1-15", "ab"), ("-t 1-16", "bb"), ("-t 1-99 -tc 15", "ab")])
def test_an_array_is_charged_for_the_tasks_that_may_run_at_once(array, then):
    site = Site(policy(), usage())
    assert site.send(array) + site.send(count=2) == "a" + then


def test_only_a_job_finally_accepted_is_charged():
    site = Site(policy() + "[[rule]]\nwhen = \"name == 'no'\"\nreject = 'No.'", usage(used=15))
    assert site.send("-N no", 3) + site.send(count=2) == "rrrab"


def test_a_resent_job_is_charged_once_and_keeps_its_queue():
    site = Site(policy(), usage(used=14))
    assert (
        site.send(count=3, job_id=next(IDS)) + site.send(count=2, job_id=next(IDS)) + site.send() == "aaaaab"
    )


def test_a_job_held_for_the_night_takes_no_room_now():
    site = Site(policy(rest=PRIME + 'prime_runtime = "1h"'), usage(used=15))
    assert site.send("-l h_rt=9:00:00", 3) + site.send("-l h_rt=60", 2) == "aaaab"


def test_an_audit_charges_apart():
    site = Site('mode = "audit"\n' + policy(), usage(used=15))
    assert site.send(count=2) == "ab"
    site.policy = policy_of(policy())
    assert site.send(count=2) == "ab"


@pytest.mark.parametrize("cluster", [None, PLAIN], ids=["no snapshot", "no usage"])
def test_the_steps_that_need_a_reading_pass_without_one(cluster):
    limits = (
        'max_jobs = 1, max_jobs_per_user = 1, avoid_fragments = true, drain_by = "11:00", reserved_slots = 16'
    )
    assert Site(policy(limits), cluster).send("-pe smp 8 -l h_rt=9:00:00", 4) == "aaaa"


# Steps 5, 6 and 7.


@pytest.mark.parametrize(
    ("limit", "job", "expected"),
    [
        ("drain_by = 2027-03-02T12:00:00", "-l h_rt=2:00:00", "a.q"),
        ("drain_by = 2027-03-02T12:00:00", "-l h_rt=2:00:01", "b.q"),
        ('drain_by = "Wed 10:00"', "-l h_rt=24:00:00", "a.q"),
        ('drain_by = "Wed 10:00"', "-l h_rt=24:00:01", "b.q"),
        ('drain_by = "2027-03-02 09:00"', "-l h_rt=9:00:00", "a.q"),
        ('drain_by = "12:00", reserved_slots = 10', "-l h_rt=9:00:00 -pe smp 4", "a.q"),
        ('drain_by = "12:00", reserved_slots = 10', "-l h_rt=9:00:00 -pe smp 5", "b.q"),
        ('drain_by = "12:00", reserved_slots = 10', "-l h_rt=2:00:00 -pe smp 8", "a.q"),
    ],
)
def test_a_draining_queue_takes_jobs_that_end_in_time_or_fit_beside_the_reservation(limit, job, expected):
    assert route(policy(limit), job, cluster=usage(used=2)) == expected


def test_backfill_stops_at_the_reserved_slots():
    site = Site(policy('drain_by = "12:00", reserved_slots = 13'), usage())
    assert site.send("-l h_rt=9:00:00", 4) + site.send("-l h_rt=60") == "aaaba"


def test_a_user_has_only_so_many_jobs_in_a_queue():
    site = Site(policy("max_jobs_per_user = 3"), usage(used=9, jobs_by_user={"alice": 1, "bob": 3, "eve": 5}))
    assert [site.send(count=3), site.send(user="bob"), site.send(user="dan")] == ["aab", "b", "a"]


@pytest.mark.parametrize(
    ("limit", "settings", "running", "slots", "expected"),
    [
        ("max_slots = 6", {}, 0, 4, "a.q"),
        ("max_slots = 6", {}, 0, 3, "b.q"),
        ("max_slots = 6", {}, 1, 5, "a.q"),
        ("max_slots = 6", {}, 1, 4, "b.q"),
        ("max_slots = 6", {}, 2, 6, "a.q"),
        ("max_slots = 6", {}, 2, 5, "b.q"),
        ("min_slots = 1", {"pe_list": "smp"}, 1, 3, "a.q"),
        ("min_slots = 1", {"pe_list": "smp"}, 1, 2, "b.q"),
        ("min_slots = 1", {}, 1, 2, "a.q"),
    ],
)
def test_a_job_leaves_no_slots_that_the_remaining_places_cannot_use(
    limit, settings, running, slots, expected
):
    snapshot = plain_snapshot({"a.q": settings, "b.q": {}})
    cluster = usage(snapshot=snapshot, used=5 * running, jobs_by_user={"bob": running})
    job = f"-pe smp {slots}"
    assert route(policy(f"max_jobs = 3, {limit}", "avoid_fragments = true"), job, cluster=cluster) == expected
    assert route(policy(f"max_jobs = 3, {limit}"), job, cluster=cluster) == "a.q"


# When no queue passes.


def test_the_first_queue_that_fits_gets_the_job_and_gives_the_reason():
    text = policy("max_slots = 1", b="max_jobs_per_user = 1")
    decision = decide(text, "-pe smp 2 job.sh", cluster=usage(b={"jobs_by_user": {"alice": 1}}))
    assert outcome(decision) == "b.q"
    assert decision.notes == ["Sent to b.q to wait: alice has 1 job there, and the limit for a user is 1."]
    assert decision.results[0].details[1:] == (
        "a.q: does not fit: it takes at most 1 slot, not 2",
        "b.q: not now: alice has 1 job there, and the limit for a user is 1",
    )


@pytest.mark.parametrize(
    ("used", "hours", "expected"), [(15, 3, "b.q"), (16, 3, "a.q 2027-03-02 16:00"), (16, 99, "b.q")]
)
def test_a_job_waits_for_the_clock_only_if_no_queue_takes_it_now_and_the_wait_has_an_end(
    used, hours, expected
):
    text = policy('prime_runtime = "2h"', PRIME)
    assert route(text, f"-l h_rt={hours}:00:00", cluster=usage(b={"used": used})) == expected


def test_the_daemon_records_each_queue_passed_over():
    decision = Site(policy(), usage(used=16)).decide("-l h_rt=60")
    assert decision.results[0].details == (
        "a.q: not now: it has 0 slots free, and the job needs 1",
        "b.q: chosen",
    )


@given(st.integers(1, 70 * 3600), st.integers(0, 7 * 86400))
def test_a_routed_job_submitted_again_is_left_as_it_is(runtime, second):
    facts = Facts(stamp(TUESDAY) + second + 0.5, cluster=usage())
    first = OfflineEvaluator(AGAIN).decide(draft_of(f"-l h_rt={runtime} job.sh"), facts)
    again = OfflineEvaluator(AGAIN).decide(first.draft.as_if_submitted(), facts)
    assert again.verdict == ("accept" if first.verdict == "correct" else "reject")


AGAIN = policy_of(policy(rest=PRIME + 'prime_runtime = "90m"\ndedicated = "Wed 06:00-09:00"'))


# Allocations.


def allocated(table, options="", **facts):
    text = '[lookup.hours]\nfile = "hours.json"\n' + policy(rest='allocations = "hours"')
    return decide(text, f"{options} job.sh", lookups={"hours": LookupReading(table, stamp(TUESDAY))}, **facts)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"chem": {"used": 100, "granted": 100}}, "a.q"),
        ({"chem": {"used": 100.5, "granted": 100}}, "reject"),
        ({"chem": {"used": "0900", "granted": "1000"}}, "a.q"),
        ({"chem": {"used": "100:00:01", "granted": "100:00:00"}}, "reject"),
        ({"chem": {"used": 1, "granted": 0}}, "reject"),
        ({"chem": {"used": None, "granted": 0}}, "a.q"),
        ({"chem": {"used": 5, "granted": None}}, "a.q"),
        ({"chem": {"used": "5", "granted": ""}}, "a.q"),
        ({"bio": {"used": 9, "granted": 1}}, "a.q"),
        ({}, "a.q"),
        (({"group": "chem", "used": 2, "granted": 1},), "reject"),
        ({"chem": {"used": "lots", "granted": 1}}, "defer"),
        ({"chem": {"used": float("nan"), "granted": 1}}, "defer"),
        ({"chem": {"spent": 2, "granted": 1}}, "defer"),
        ({"chem": 5}, "defer"),
        (("chem",), "defer"),
    ],
)
def test_a_group_over_its_allocation_is_rejected(table, expected):
    assert outcome(allocated(table)) == expected


def test_naming_another_queue_does_not_escape_the_allocation():
    (reason,) = allocated({"chem": {"used": 120, "granted": 100}}, "-q other.q").reasons
    assert reason.startswith("Group chem is over its allocation: it has used 120 of 100.")
