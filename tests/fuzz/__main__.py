"""`python -m tests.fuzz [TARGET..]`: a coverage-guided search, with atheris. `make fuzz` runs it.

The inputs that reach new code are kept in build/fuzz/TARGET, so a later run goes on from them. One that
fails is saved as build/fuzz/TARGET-crash-*, or -timeout-* or -oom-*.
"""

import argparse
import os
import random
import subprocess
import sys
import time

import atheris

from tests.rig.common import ROOT

_DIRECTORY = ROOT / "build/fuzz"


def _search(name, seconds):
    """It never returns."""
    with atheris.instrument_imports(include=["jsvd"]):
        from tests.fuzz.target import mutated
        from tests.fuzz.targets import TARGETS
    target, corpus = TARGETS[name], _DIRECTORY / name
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = target.seeds()
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    end, runs = time.process_time() + seconds, 0

    def mutate(data, size, seed):
        chance = random.Random(seed)
        return mutated(data, seeds, chance)[:size] if chance.random() < 0.6 else atheris.Mutate(data, size)

    def run(data):
        nonlocal runs
        target.takes(data)
        runs += 1
        if time.process_time() > end:  # libFuzzer's own limit is by the clock, which a busy machine uses up
            print(f"{name}: no fault in {runs:,} inputs", flush=True)
            os._exit(0)

    options = ["-max_len=30000", "-timeout=30", "-verbosity=0", f"-artifact_prefix={corpus}-"]
    atheris.Setup([sys.argv[0], *options, str(corpus)], run, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("targets", nargs="*", help="by default, all")
    parser.add_argument("--seconds", type=float, default=30, help="of CPU time for each (default: 30)")
    options = parser.parse_args()
    if len(options.targets) == 1:
        _search(options.targets[0], options.seconds)
    from tests.fuzz.targets import TARGETS

    command = [sys.executable, "-m", "tests.fuzz", f"--seconds={options.seconds}"]
    if failed := [name for name in options.targets or TARGETS if subprocess.call([*command, name])]:
        sys.exit(f"Faults in: {', '.join(failed)}")


if __name__ == "__main__":
    main()
