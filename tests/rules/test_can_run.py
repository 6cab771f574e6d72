import functools

import pytest

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.cluster.current_usage import Usage
from jsvd.policy.facts import Facts
from tests.rig.accounts import USERS
from tests.rig.offline_cluster import changed, offline_snapshot, with_quota
from tests.rig.policy import decide, draft_of, edits, mistakes_of, policy_of
from tests.rig.simulated import cases

RULE = '[[rule]]\nname = "fit"\nuse = "can-run"\n'
NARROW = RULE + "with.narrow_queues = true\n"
example = functools.cache(offline_snapshot)


def judged(line, user="fzann", policy=RULE, cluster=example, **options):
    cluster = cluster() if callable(cluster) else cluster
    return decide(policy, f"{line} job.sh", user=user, groups=(USERS[user],), cluster=cluster, **options)


def said(decision):
    return " ".join(text for step in decision.results for text in step.rejections)


def details(decision):
    return [line for step in decision.results for line in step.details]


@pytest.mark.parametrize(
    "case", [c for c in cases() if c["truth"] != "qmaster-rejects"], ids=lambda c: c["id"]
)
def test_the_example_cases(case):
    reason = said(judged(case["qsub_args"], case["user"]))
    assert case["named"] in reason if case["named"] else reason == ""


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("-l h_rt=INFINITY", "Ask for at most h_rt=168:00:00."),
        ("-l h_vmem=65G", "Ask for at most h_vmem=64G, or add -l highmem=true."),
        ("-l gpu=5", "Use -P ml and ask for at most gpu=4."),
        ("-l num_proc=17", "Ask for num_proc=16."),
        ("-pe mpi_8 12", "Ask for 8 slots, or ask for 16 slots."),
        (
            "-pe smp 16 -l h_vmem=4.1G -q *@@std",
            "Ask for at most 15 slots, or ask for at most h_vmem=4G a slot.",
        ),
        (
            "-pe smp 40 -l h_rt=200:00:00 -P astro",
            "h_rt=168:00:00, ask for at most 8 slots and use -q long.q@fzn1,",
        ),
    ],
)
def test_the_advice_is_the_nearest_request_that_fits(line, advice):
    assert advice in said(judged(line))


@pytest.mark.parametrize(
    ("line", "seen", "sides"),
    [
        ("-pe smp 64", "64", {"client"}),
        ("-pe mpi_8 3-5", "3-5", {"client", "server"}),
        ("-pe mpi_8 9999", "9999", {"client"}),
        ("-pe smp 64 -l fpga=1", "64", set()),
        ("-l fpga=1", "1", set()),
    ],
)
def test_a_slot_list_is_mentioned_only_where_an_unseen_range_could_fit(line, seen, sides):
    aside = f". If you gave a list of slot counts, only {seen} was judged: take that out of the list."
    for side in ("client", "server"):
        reason = said(judged(line, side=side))
        assert "can never run" in reason and reason.endswith(aside) == (side in sides)


def test_a_group_with_a_space_is_not_guessed_at_on_another_engine():
    def verdict(engine, entries):
        cluster = offline_snapshot(changed("userset", "students", entries=entries), engine=engine)
        return decide(RULE, "-q long.q job.sh", user="fzeve", groups=("lab 3",), cluster=cluster).verdict

    assert (verdict("soge", "@lab"), verdict("ocs", "@lab")) == ("reject", "accept")


def test_advice_names_no_queues_where_the_rule_will_name_them_itself():
    line = "-pe smp 16 -l h_vmem=64G"
    assert "Ask for at most 8 slots and use -q short.q@@big," in said(judged(line))
    assert "Ask for at most 8 slots, or" in said(judged(line, policy=NARROW))


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("-l q=gpu.q", "This job can never run: gpu.q takes only jobs of project ml. Use -P ml"),
        ("-l hm=2", "no queue instance has highmem=2, only true."),
        ("-l num_proc=011", "no queue instance has num_proc=011 (octal for 9), only"),
        ("-l cpu_gen=011", "no queue instance has cpu_gen=011, only"),
        ("-pe 'm?i' 96 -q *@@std", "under mpi, the hosts that can take it have room for 48 slots at most"),
    ],
)
def test_the_cause_is_about_what_the_job_asked_for(line, reason):
    assert reason in said(judged(line, cluster=offline_snapshot(with_quota("queues {*} to slots=24"))))


def test_what_rests_on_a_load_value_only_may_fit_and_is_no_advice():
    assert details(judged("-l mem_free=1G"))[0].startswith("short.q: may fit")
    assert "Ask the cluster's administrators" in said(judged("-l mem_free=1G,h_rt=200:00:00"))


def test_a_job_that_needs_two_queues_is_reported_as_such():
    lines = details(judged("-pe mpi 8", cluster=offline_snapshot(with_quota("queues {*} to slots=5"))))
    assert all(": no: " in line for line in lines[:-1]) and lines[-1] == "several queues together: fits"


def test_where_no_request_would_help_the_user_is_sent_to_the_administrators():
    closed = offline_snapshot(with_quota("users fzann to slots=0"))
    assert said(judged("", cluster=closed)) == (
        "This job can never run: quota only/1 allows 0 slots. Ask the cluster's administrators for help."
    )


@pytest.mark.parametrize(
    "line",
    [
        *("-ar 7", "-l newer=1", "-q newer.q", "-q short.q,newer.q", "-q short.q@newer", "-q short.q@@newer"),
        *(
            "-q gpu.q@fzn1",
            "-l h=newer",
            "-P newer",
            "-pe newer 2",
            "-pe mpi 2 -masterq newer.q",
            "-ckpt newer",
        ),
        *("-l 'cpu_gen=(zen'", "-l 'cpu_gen=[[:alpha:]]*'", "-l gpu=many"),
    ],
)
def test_what_the_snapshot_cannot_decide_is_let_through(line):
    assert said(judged("-l fpga=1"))
    decision = judged(f"-l fpga=1 {line}")
    assert said(decision) == "" and details(decision)[0].startswith("Not judged")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"-l cpu_gen={'|'.join(['z*'] * 33)}", "32 wildcards"),
        (f"-l h={'|'.join(['fzn1'] * 501)}", "500 names"),
        (f"-q {'|'.join(['short.q'] * 501)}", "500 names"),
        (f"-l cpu_gen={'z' * 2000}*", "2,000 characters"),
        (f"-l h=*|{'z' * 2000}", "2,000 characters"),
        (f"-q *@@{'z' * 2000}*", "2,000 characters"),
    ],
    ids=["values", "hosts", "queues", "long value", "long host", "long group"],
)
def test_a_job_too_costly_to_judge_is_let_through(line, words):
    decision = judged(f"-l fpga=1 {line}")
    assert said(decision) == "" and words in details(decision)[0]


def test_without_a_snapshot_every_job_is_let_through():
    decision = judged("-pe smp 999", cluster=None)
    assert said(decision) == "" and "no fresh snapshot" in details(decision)[0]


def test_the_edits_of_earlier_rules_are_judged():
    policy = '[[rule]]\nname = "defaults"\ndefault.l.h_rt = "200:00:00"\n' + RULE
    assert "not 200:00:00" in said(judged("", policy=policy))


def test_check_explains_each_queue():
    assert details(judged("-l h_rt=5:00:00 -q *.q")) == [
        "short.q: no: short.q allows h_rt=4:00:00, not 5:00:00",
        "long.q: fits, and may use fzn1, fzn2, fzn3 and fzn4",
        "gpu.q: no: gpu.q takes only jobs of project ml",
        "himem.q: no: himem.q takes only jobs that ask for highmem, a forced resource",
    ]


@pytest.mark.parametrize(
    ("line", "queues"),
    [
        ("-pe smp 4 -l h_rt=10:00:00 -P astro", "long.q"),
        ("-pe smp 2 -l h_vmem=20G -q short.q", "short.q@@big"),
        ("-pe smp 1 -l h=fzn3 -q short.q", "short.q@fzn3"),
        ("-pe smp 4 -l h_rt=10:00:00 -P astro -q long.q", None),
        ("-pe smp 4 -l h_rt=1:00:00", None),
        ("-l h_rt=10:00:00", None),
    ],
)
def test_only_a_job_that_could_starve_has_its_queues_narrowed(line, queues):
    assert edits(judged(line, policy=NARROW)) == ({"queues": queues} if queues else {})
    plain = judged(line)
    assert edits(plain) == {}
    assert any(f"Use -q {queues}" in line for line in details(plain)) == bool(queues)


@pytest.mark.parametrize("engine", ["ocs", None])
def test_the_faults_of_one_engine_are_not_held_against_jobs_on_another(engine):
    other = offline_snapshot(engine=engine)
    assert said(judged("-P teach -pe smp 2 -l h_rt=1:00:00", "fzcat", cluster=other)) == ""
    assert "allows h_rt=2:00:00" in said(judged("-P teach -pe smp 2 -l h_rt=3:00:00", "fzcat", cluster=other))
    assert edits(judged("-pe smp 4 -l h_rt=10:00:00 -P astro", policy=NARROW, cluster=other)) == {}
    closed = offline_snapshot(with_quota("queues short.q to slots=0", "to slots=3"), engine=engine)
    assert said(judged("-pe mpi 4", cluster=closed)) == ""  # it may have the fault that starts this job
    assert "allows 3 slots" in said(judged("-pe mpi 9", cluster=closed))


def test_a_checkpointing_job_needs_a_queue_that_offers_its_environment():
    cluster = offline_snapshot(changed("queue", "long.q", ckpt_list="dmtcp"))
    assert said(judged("-ckpt dmtcp", cluster=cluster)) == ""
    assert "does not offer the checkpointing environment" in said(
        judged("-ckpt dmtcp -q short.q", cluster=cluster)
    )


@pytest.mark.parametrize(
    ("limit", "lines", "line", "waits"),
    [
        ("users {*} to slots=8", [(7, "fzann", None, None)], "-pe smp 2", True),
        ("users {*} to slots=8", [(7, "fzann", None, None)], "", False),
        ("users {*} to slots=8", [(8, "fzbob", None, None)], "", False),
        ("users {*} to slots=8", [(7, "fzann", None, None), (8, "fzbob", None, None)], "", False),
        ("users * to slots=8", [(8, "*", None, None)], "", True),
        ("queues {*} to slots=8", [(8, None, "short.q", None)], "", False),
        ("queues {*} to slots=8", [(8, None, "short.q", None)], "-q short.q", True),
        ("hosts {*} to slots=8", [(8, None, None, "fzb1")], "-q *@@big", False),
        ("hosts {*} to slots=8", [(8, None, None, "fzb1"), (8, None, None, "fzb2")], "-q *@@big", True),
    ],
)
def test_a_full_quota_is_reported_only_when_no_other_queue_or_host_has_room(limit, lines, line, waits):
    quotas = [
        ["only/1", "slots", used, 8, user, None, None, queue, host] for used, user, queue, host in lines
    ]
    usage = Usage.from_document({"taken_at": 0, "queues": {}, "quotas": quotas})
    decision = judged(line, cluster=offline_snapshot(with_quota(limit)).with_usage(usage))
    assert said(decision) == ""
    assert any("not now: quota only/1 has" in line for line in details(decision)) == waits


def test_policies_read_the_cluster():
    note = (
        "{cluster.pes['mpi_8'].slots_per_host} {cluster.pes['smp'].single_host} "
        "{cluster.queues['long.q'].h_rt} "
        "{cluster.hosts['fzg1'].resources.h_vmem} {len(cluster.host_groups['@cpu'].hosts)} {cluster.engine}"
    )
    decision = judged("", policy=f'[[rule]]\nname = "read"\nnote = "{note}"\n')
    assert decision.results[0].notes == ("8 true 168:00:00 96G 6 soge",)


def test_an_expression_reads_the_urgency_slots_of_a_range():
    policy = '[[rule]]\nname = "read"\nnote = "{urgency_slots(cluster.pes[pe], slots, max_slots)}"\n'
    cluster = offline_snapshot(changed("pe", "mpi", urgency_slots="avg"))
    notes = [judged(f"-pe mpi {r}", policy=policy, cluster=cluster).results[0].notes for r in ("4-8", "4-")]
    assert notes == [("6",), ("52",)]


def test_an_unknown_option_is_an_error():
    assert "narrow_queues" in str(mistakes_of(RULE + "with.narrow_queue = true\n")[0])


def test_a_request_that_fitted_is_judged_afresh_for_another_user_or_snapshot():
    policy = policy_of(RULE)
    limited = offline_snapshot(with_quota("users fzann to slots=2"))

    def verdict(user, cluster):
        draft = draft_of("-pe smp 4 job.sh", user=user, group=USERS[user])
        return OfflineEvaluator(policy).decide(draft, Facts(0, cluster=cluster)).verdict

    tries = [("fzann", example()), ("fzbob", limited), ("fzann", limited)] * 2
    assert [verdict(*one) for one in tries] == ["accept", "accept", "reject"] * 2
