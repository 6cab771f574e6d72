"""How often `right-size` would have been right on a site's own jobs: python -m bench.advice ACCOUNTING..."""

import argparse
import re
from collections import Counter, deque
from operator import attrgetter
from pathlib import Path

from bench.report import figure, section
from jsvd.accounting.files import read_parts
from jsvd.accounting.lines import Tally, read_runs
from jsvd.accounting.meter import Meter, hard_lists
from jsvd.accounting.past import PastJobs
from jsvd.accounting.pe_tasks import PeTasks
from jsvd.accounting.records import Run
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.job.draft import Draft
from jsvd.job.values import engine_number
from jsvd.policy.facts import Facts
from tests.rig.policy import policy_of


def _as_submitted(run: Run) -> Draft:
    params = {"USER": run.owner, "N": run.name, **hard_lists(run.category)}
    slots = {"pe_name": "any", "pe_min": str(run.slots), "pe_max": str(run.slots)}
    return Draft(params | slots if run.parallel else params, {})


def measure(runs: list[Run]) -> None:
    """Each job gets the advice that the rule's defaults give from the jobs that had ended by then."""
    policy, meter = policy_of('[usage]\n[[rule]]\nuse = "right-size"'), Meter()
    assert policy.usage
    past, evaluator = PastJobs(meter, float(policy.usage.window)), OfflineEvaluator(policy)
    ending = deque(sorted(runs, key=attrgetter("ended")))
    advised, held = Counter[str](), Counter[str]()
    for run in sorted(runs, key=attrgetter("submitted")):
        while ending and ending[0].ended < run.submitted:
            past.learn(ending.popleft())
        notes = evaluator.decide(
            _as_submitted(run), Facts(run.submitted, past=past.finder(run.submitted))
        ).notes
        for name, amount in re.findall(r"consider -l (\w+)=([\w:]+)", " ".join(notes)):
            what, used = (
                ("memory", run.maxvmem / run.slots) if name == meter.memory else ("time", run.runtime)
            )
            if used or what == "time":  # with no reading, the advice can be called neither right nor wrong
                advised[what] += 1
                held[what] += used <= engine_number(amount)
    section(f"right-size on {len(runs):,} jobs")
    for what, count in advised.items():
        figure(f"jobs advised on {what}", count, "")
        figure(f"of those, used no more {what} than advised", 100 * held[what] / count, "%", at_least=96)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parts = (part for path in parser.parse_args().files for part in read_parts(path, Tally()))
    records = (record for part in parts for record in read_runs(part.lines, Tally()))
    measure([run for run in PeTasks().merged(records) if run.started])


if __name__ == "__main__":
    main()
