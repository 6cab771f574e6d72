"""How many jobs are refused because qmaster starts a shim.

python -m bench.shim_starts [--restarts N] [--changes N] [--touches N] [OTHER_JSVSHIM...]
"""

import argparse
import resource
import sys
from pathlib import Path

from tests.cell.shim_starts import SUBMITTERS, Trial
from tests.rig.cell import running_cell


def lost_jobs(executable: Path | None, restarts: int, changes: int, touches: int) -> int:
    """Try one shim, by default this checkout's, and print a line for each kind of start."""
    print(f"{executable or 'This shim'}, with an admin user and {SUBMITTERS} submitters:")
    lost = 0
    for what, times, start_shims in [
        ("restarts of qmaster", restarts, Trial.restart),
        ("changes of jsv_url", changes, Trial.change_url),
        ("changes of the shim's file", touches, Trial.touch),
    ]:
        if not times:
            continue
        with running_cell(admin="sgeadmin") as cell:
            trial = Trial(cell, executable)
            start_shims(trial, times)
            refused, wrong = len(trial.refusals), len(trial.wrong_verdicts())
            trial.daemon.stop()
        print(f"  {times} {what}: {refused} of {trial.submitted} jobs refused, {wrong} with a wrong verdict")
        for reason in sorted({text.partition("\n")[0] for text in trial.refusals}):
            print(f"    {reason}")
        sys.stdout.flush()
        lost += refused + wrong
    return lost


def main() -> None:
    parser = argparse.ArgumentParser(description="Count the jobs refused because qmaster starts a shim.")
    parser.add_argument("--restarts", type=int, default=30)
    parser.add_argument("--changes", type=int, default=100)
    parser.add_argument("--touches", type=int, default=20)
    parser.add_argument("others", nargs="*", type=Path, help="other builds of jsvshim, to compare with")
    args = parser.parse_args()
    # Grid Engine closes every possible descriptor before it starts a JSV, which is slow with a high limit.
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    lost = lost_jobs(None, args.restarts, args.changes, args.touches)
    for other in args.others:
        lost_jobs(other, args.restarts, args.changes, args.touches)
    sys.exit(1 if lost else 0)


if __name__ == "__main__":
    main()
