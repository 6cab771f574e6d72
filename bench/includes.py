"""What included files and exceptions add to a job's time: the same rules, with and without them."""

import contextlib
import re
import time

from bench.report import figure, section
from bench.submitting import TWENTY_RULES, in_turns, round_trips
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.rig.daemon import running_daemon

_FILES, _EXCEPTIONS = 50, 1000


def _exceptions() -> str:
    """The worst case: each is for every rule, and none is for the job, so every rule looks and then runs."""
    kinds = ("users", "groups", "projects")
    return "".join(
        f'[[exception]]\nrules = ["*"]\n{kinds[n % 3]} = ["name{n}"]\nuntil = 2099-01-01\nreason = "Asked."\n'
        for n in range(_EXCEPTIONS)
    )


def run() -> None:
    head, *twenty = TWENTY_RULES.split("[[rule]]")
    rules = ["[[rule]]" + re.sub('(?m)^name = "', f'name = "{n}-', twenty[n % 20]) for n in range(_FILES)]
    files = {f"part-{n:02}.toml": rule for n, rule in enumerate(rules)}
    include = head + '[[rule]]\ninclude = "part-*.toml"\n'
    policies = {
        f"{_FILES} rules in one file": head + "".join(rules),
        f"the same in {_FILES} included files": include,
        f"and with {_EXCEPTIONS:,} exceptions": include + _exceptions(),
    }
    section("A round trip to the daemon, with included files and exceptions")
    with contextlib.ExitStack() as stack:
        daemons = {name: stack.enter_context(running_daemon(text, files)) for name, text in policies.items()}
        clients = {name: stack.enter_context(daemon.connect()) for name, daemon in daemons.items()}
        times = in_turns({name: lambda c=one: round_trips(c, 100) for name, one in clients.items()}, 30)
        started = time.process_time()
        load_policy(list(daemons.values())[-1].policy, BUILTINS)
        loading = time.process_time() - started
    for name, taken in times.items():
        figure(name, taken, "µs")
    plain, _, full = times.values()
    figure("the last against the first", full / plain, "times", at_most=1.1)
    figure("CPU time to load the last", loading * 1000, "ms")
