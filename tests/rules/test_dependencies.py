"""Each built-in declares all that it really uses. The reply cache would otherwise give wrong replies."""

import itertools

import pytest

from jsvd import Duration, Past, Size
from jsvd.expression.dependencies import ANY_VARIABLE, Dependencies
from jsvd.job.fields import FIELDS
from jsvd.job.job import Job
from jsvd.policy.context import RuleContext
from jsvd.policy.facts import Counters, Facts, LookupReading
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.rig.accounts import USERS
from tests.rig.offline_cluster import offline_snapshot
from tests.rig.policy import TUESDAY, decide, draft_of, edits, policy_of
from tests.rig.routing import in_use, stamp
from tests.rig.simulated import cases

NOW = stamp(TUESDAY)
VAULTS = 'prefix = "/data", resource = "dv{vault}io"'
OPTIONS = {
    "bind": ["", "max_cores = 4"],
    "can-run": ["", "narrow_queues = true"],
    "pack": [
        'queues = ["short.q", "long.q"]',
        'queues = [{ name = "short.q", groups = ["chem"] }, "long.q"], allocations = "hours"',
        'queues = ["long.q"], prime = "Mon-Fri 08:00-18:00", prime_runtime = "1h", exempt = "hold"',
        'queues = ["long.q"], dedicated = ["2027-03-02 11:00-12:00"], max_jobs_per_user = 1',
    ],
    "rate-limit": ['limit = 5, window = "1h"', 'limit = 5, window = "1h", count = "tasks", per = "name"'],
    "right-size": [""],
    "vaults": [
        VAULTS,
        VAULTS + ', inputs_from = "INPUTS"',
        VAULTS + ', summary = { context = "io", template = "{amounts}" }',
    ],
}
CASES = [case for case in cases() if case["truth"] != "qmaster-rejects"]
JOBS = [(case["user"], f"{case['qsub_args']} job.sh") for case in CASES[::6]] + [
    ("fzann", line)
    for line in (
        "job.sh",
        "-binding linear:1 -pe smp 2-4 job.sh",
        "-t 1-9 -tc 2 -h -l h_rt=5:00:00 job.sh",
        "-a 202703031000 -q long.q,other.q -l h_rt=600 job.sh",
        "-ar 7 job.sh",
        "-pe smp 4 -l h_rt=10:00:00 -P astro job.sh",  # can-run narrows its queues
        "-wd /data7/run -i in -l dv7io=9 job.sh a /data8/b",
        "-v INPUTS=/data7/a,OTHER=x -ac INPUTS=/data9/b job.sh",
    )
]
PAST = Past(40, Size(1000), Duration(1), 1, 40)
CONTEXT_FLAGS = {
    **dict.fromkeys(("timestamp", "now"), "clock"),
    **dict.fromkeys(("counter", "on_accept", "already_counted"), "counters"),
    **dict.fromkeys(("cluster", "required_cluster"), "cluster"),
    "past": "past",
}


def fields_of(param):
    """The fields that a raw parameter belongs to. A family such as CMDARG0 goes by its first six letters."""
    return {name for name, field in FIELDS.items() if {param, param[:6]} & {*field.params}}


class NotingDict(dict):
    """Tells `note` of each key that is looked up, or of ANY_VARIABLE when all are gone through."""

    def __init__(self, items, note):
        super().__init__(items)
        self.note = note

    def get(self, key, default=None):
        self.note(key)
        return super().get(key, default)

    def __getitem__(self, key):
        self.note(key)
        return super().__getitem__(key)

    def __contains__(self, key):
        self.note(key)
        return super().__contains__(key)

    def __iter__(self):
        self.note(ANY_VARIABLE)
        return super().__iter__()

    def items(self):
        self.note(ANY_VARIABLE)
        return super().items()


class Watch:
    """Runs an action on jobs, and gathers in `seen` what it used."""

    def __init__(self, policy, action):
        self.policy, self.action = policy, action
        self.seen, self.raw_reads, self.raw_writes = Dependencies(), set(), set()
        self.in_field = False  # how a field is worked out from parameters is not the rule's doing
        watch, seen = self, self.seen

        class WatchedJob(Job):
            def __getattribute__(self, name):
                if name not in FIELDS:
                    return super().__getattribute__(name)
                seen.reads.add(name)
                watch.in_field = True
                try:
                    return super().__getattribute__(name)
                finally:
                    watch.in_field = False

            def __setattr__(self, name, value):
                seen.writes.add(name)
                super().__setattr__(name, value)

        class WatchedContext(RuleContext):
            def __getattribute__(self, name):
                if name in CONTEXT_FLAGS:
                    setattr(seen, CONTEXT_FLAGS[name], True)
                return super().__getattribute__(name)

            def lookup_value(self, name):
                seen.lookups.add(name)
                return super().lookup_value(name)

        self.job_class, self.context_class = WatchedJob, WatchedContext

    def run(self, draft, facts, explaining):
        draft.groups = facts.groups
        draft.params = NotingDict(draft.params, lambda name: self.in_field or self.raw_reads.add(name))
        draft.env = NotingDict(draft.env, self.seen.variables.add)
        context = self.context_class(self.policy, draft, facts, explaining)
        context.begin("watched", "enforce")
        self.action(self.job_class(draft), context)
        for change in draft.change_log:
            if change.is_env:
                self.seen.writes.add("env")
            else:
                self.raw_writes.add(change.name)

    def undeclared(self, declared):
        missing = {
            f"{kind} {name}"
            for kind in ("reads", "writes", "variables", "lookups")
            for name in getattr(self.seen, kind) - getattr(declared, kind)
        }
        flags = CONTEXT_FLAGS.values()
        missing |= {flag for flag in flags if getattr(self.seen, flag) and not getattr(declared, flag)}
        for param in self.raw_reads:  # to write a parameter is also to compare it with its old value
            if (owners := fields_of(param)) and owners.isdisjoint(declared.reads | declared.writes):
                missing.add(f"reads parameter {param}")
        for param in self.raw_writes:
            if fields_of(param).isdisjoint(declared.writes):
                missing.add(f"writes parameter {param}")
        return missing


def test_every_builtin_is_covered():
    assert {*OPTIONS, "jsv"} == BUILTINS.keys()


@pytest.mark.parametrize(("use", "options"), [(use, one) for use in OPTIONS for one in OPTIONS[use]])
def test_a_builtin_uses_only_what_it_declares(use, options):
    text = f'lookup.hours.file = "hours.json"\n[[rule]]\nuse = "{use}"\nwith = {{ {options} }}'
    policy = policy_of(text, {"hours.json": "{}"})
    (rule,) = policy.rules
    watch, lookups = Watch(policy, rule.action), {"hours": LookupReading({}, NOW)}
    clusters = (None, in_use(offline_snapshot(), NOW))
    for cluster, (user, line), side in itertools.product(clusters, JOBS, ("server", "client")):
        facts = Facts(NOW, ("chem",), lookups, cluster, Counters(), past=lambda draft: PAST)
        for explaining in (False, True):
            draft = draft_of(line, user=user, group=USERS[user], side=side)
            draft.sent["JOB_ID"] = draft.params["JOB_ID"] = "7"
            watch.run(draft, facts, explaining)
            facts.counters.mark_counted(draft, NOW)  # the second time, it is a job that was sent again
    assert watch.seen.reads
    assert watch.undeclared(rule.dependencies) == set()
    assert bool(watch.raw_writes) == bool(rule.dependencies.writes), "the jobs should cause edits"


def test_the_watch_finds_each_kind_of_undeclared_use():
    def action(job, rule):
        job.name = f"{job.command}{len(job.env.get('TOKEN', ''))}{job.params.get('P')}{rule.timestamp:.0f}"
        job.l["h_rt"] = 60

    watch = Watch(policy_of(""), action)
    watch.run(draft_of(), Facts(NOW), False)
    assert watch.undeclared(Dependencies(reads={"env", "params", "l"})) >= {
        *("reads command", "reads parameter P", "variables TOKEN", "clock"),
        *("writes name", "writes parameter l_hard"),
    }


def test_jsv_declares_that_it_may_use_anything(scratch):
    """The site's JSV is sent the whole job, so no list of fields could be complete."""
    script = scratch / "old.sh"
    script.write_text(
        "while read -r a b c d; do case $a in ENV) [ $c = TOKEN ] && token=$d;;\n"
        "START) echo SEND ENV; echo STARTED;; BEGIN) echo PARAM N $token; echo RESULT STATE CORRECT;;\n"
        "QUIT) exit;; esac; done\n"
    )
    script.chmod(0o755)
    (scratch / "policy.toml").write_text('[[rule]]\nuse = "jsv"\nwith.command = "old.sh"\ntimeout = 2.4')
    policy = load_policy(scratch / "policy.toml", BUILTINS)
    assert edits(decide(policy, "-v TOKEN=abc job.sh")) == {"name": "abc"}
    declared = policy.rules[0].dependencies
    assert declared.site_code and not declared.repeatable and ANY_VARIABLE in declared.variables
