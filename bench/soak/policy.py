"""The policy of the soak test, with everything on, and the users who submit to it."""

from pathlib import Path

from bench.submitting import TWENTY_RULES

USERS = {"fzann": "fzphys", "fzbob": "fzchem", "fzcat": "fzstud", "fzgus": "fzext"}  # of tests.rig.accounts
MEMORY_USED = {user: 100 * number for number, user in enumerate(USERS, 1)}  # in M, by each job that ended
FILES = {"site.py": "def mark(job, rule):\n    job.env['MARK'] = job.ac['tag']\n"}

_RATES = ", ".join(f'{group} = "ops"' for group in USERS.values())
_OWN = """
[daemon]
annotate = true

[history]
max_size = "16M"

[scan]
every = "2s"
action = "hold"

[usage]
accounting = "ACCOUNTING"
refresh = "1s"

[[rule]]
name = "sevens"
when = "matches(ac.tag, '*7')"
reject = "No sevens: {ac.tag}."

[[rule]]
name = "marked"
set.ac.mark = "{ac.tag}"
set.ac.generation = "GENERATION"

[[rule]]
name = "burst"
when = "matches(ac.tag, 'burst*')"
set.env.MARK = "{ac.tag}"

[[rule]]
name = "python"
when = "env.MARK is None"
use = "site.py:mark"

[[rule]]
name = "past"
when = "past.jobs > 0"
set.ac.used = "{past.memory}"

[[rule]]
name = "advice"
use = "right-size"

[[rule]]
name = "fit"
use = "can-run"
"""


def policy_text(generation: int, accounting: Path) -> str:
    """Each reload has a new `generation`, which the policy writes into the jobs that it accepts."""
    own = _OWN.replace("GENERATION", str(generation)).replace("ACCOUNTING", str(accounting))
    return TWENTY_RULES.replace("rates = {", f"rates = {{ {_RATES},") + own
