import pytest

from tests.rig.policy import decide, edits, mistakes_of, policy_of

PRIME = 'prime = "Mon-Fri 08:00-18:00"\n'
ONE = 'queues = ["a.q"]\n'


def policy(options):
    return f'[[rule]]\nname = "route"\nuse = "pack"\n[rule.with]\n{options}\n'


@pytest.mark.parametrize(
    "options",
    [
        'queues = [{ name = "a.q", max_slots = 1 }, "b.q"]',
        '[[rule.with.queues]]\nname = "a.q"\nmax_slots = 1\n[[rule.with.queues]]\nname = "b.q"',
        'queues."a.q".max_slots = 1\nqueues."b.q" = {}',
        'max_slots = 1\nqueues = ["a.q", { name = "b.q", max_slots = 2 }]',
        'queues = "b.q"',
        'queues = "b.q, a.q"',
        'queues = { name = "b.q" }',
    ],
)
def test_queues_can_be_written_in_each_natural_way(options):
    assert edits(decide(policy(options), "-pe smp 2 job.sh")) == {"queues": "b.q"}


@pytest.mark.parametrize(
    "options",
    [
        'dedicated = "2027-03-02 09:00-18:00"',
        'dedicated = { window = "Tue 09:00-18:00", queues = "a.q" }',
        "dedicated = [{ start = 2027-03-02T09:00:00, end = 2027-03-02T18:00:00 }]",
        '[[rule.with.dedicated]]\nstart = "2027-03-02 09:00"\nend = "2027-03-02 18:00"',
        'prime = ["Mon-Fri 08:00-12:00", "Mon-Fri 12:00-18:00"]\nprime_runtime = 0\nholidays = []',
        'prime = { window = "Mon-Fri 08:00-18:00", holidays = [2027-03-03] }\nprime_runtime = "0:00:00"',
    ],
)
def test_windows_can_be_written_in_each_natural_way(options):
    assert edits(decide(policy(ONE + options), "-l h_rt=60 job.sh"))["start_after"] == "2027-03-02 18:00"


def test_windows_for_different_queues_may_overlap():
    windows = '{ window = "Sat", queues = ["a.q"] }, { window = "Sat-Sun", queues = ["b.q"] }'
    (rule,) = policy_of(policy(f'queues = ["a.q", "b.q"]\ndedicated = [{windows}]')).rules
    assert (rule.dependencies.queues, rule.dependencies.writes) == (
        {"a.q", "b.q"},
        {"queues", "master_queues", "start_after"},
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "this key is needed"),
        ("queues = []", "name at least one queue"),
        ('queues = ["a.q", "a.q"]', "a.q is listed twice"),
        ('queues = ["a.q@node1"]', "no host, no wildcard"),
        ('queues = ["a.q,b.q"]', "not a cluster queue's name"),
        ("queues = [5]", "expected a table"),
        ("queues.short.q.max_slots = 1", 'queues."short.q"'),
        ("queues = [{ max_slots = 1 }]", "this key is needed"),
        ('queues = [{ name = "a.q", max_slot = 1 }]', "Did you mean max_slots?"),
        (ONE + "holiday = []", "Did you mean holidays?"),
        (
            'queues = [{ name = "a.q", min_slots = 5, max_slots = 4 }]',
            "a.q: min_slots (5) is above max_slots (4)",
        ),
        (
            'min_runtime = "2h"\nqueues = [{ name = "a.q", max_runtime = "1h" }]',
            "(2:00:00) is above max_runtime",
        ),
        (ONE + 'min_memory = "1G"\nmax_memory = "1g"', "min_memory (1G) is above max_memory (1g)"),
        (ONE + "max_slots = 0", "1"),
        (ONE + 'max_runtime = "4G"', "not a duration"),
        (ONE + 'memory_resource = "h_rt"', "not a resource of type memory"),
        (ONE + 'prime = "Mon-Fri 08:00-28:00"\nprime_runtime = "1h"', "28:00 is not a time of day"),
        (ONE + "prime = 8", "expected a time window"),
        (ONE + 'prime = ["Mon-Fri 08:00-18:00", "Fri 17:00-20:00"]', "overlap at Fri 17:00"),
        (ONE + 'dedicated = ["2027-03-06", "Sat 23:00-01:00"]', "for a.q overlap at 2027-03-06 23:00"),
        (ONE + 'dedicated = "2027-03-07 to 2027-03-06"', "ends before it starts"),
        (ONE + 'dedicated = [{ window = "Sat", queues = ["aa.q"] }]', "Did you mean a.q?"),
        (ONE + PRIME + 'holidays = ["2027-02-30"]', "not a time window"),
        (ONE + PRIME + 'holidays = ["Sun"]', "holidays are dates"),
        (ONE + PRIME + "exempt = \"usr == 'a'\"", "Did you mean user?"),
        (ONE + PRIME + 'idle_for = "5m"', "early_nonprime"),
        (ONE + "holidays = [2027-12-25]", "needs prime time"),
        ('queues = [{ name = "a.q", prime_runtime = 0 }]', "needs prime time"),
        ('queues = [{ name = "a.q", reserved_slots = 4 }]', "without drain_by"),
        ('avoid_fragments = false\nqueues = [{ name = "a.q", avoid_fragments = true }]', "without max_jobs"),
        (ONE + "avoid_fragments = true", "max_jobs"),
        (ONE + 'allocations = "hours"', "there is no [lookup.hours]"),
    ],
)
def test_a_bad_option_is_one_mistake_at_load(options, words):
    (mistake,) = mistakes_of(policy(options))
    assert words in mistake.message


def test_mistakes_are_reported_together_each_at_its_own_queue():
    tables = "".join(
        f'[[rule.with.queues]]\nname = "{name}"\nmin_slots = {least}\nmax_slots = 4\n'
        for name, least in (("a.q", 1), ("b.q", 5), ("c.q", 6))
    )
    mistakes = mistakes_of(policy(f"colour = 1\n{tables}"))
    found = [(mistake.line, mistake.message[:7]) for mistake in mistakes]
    assert found == [(5, "unknown"), (12, "b.q: mi"), (16, "c.q: mi")]
