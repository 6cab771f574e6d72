"""`jsvd compare`: how many slips in a port it finds, and what a default run costs."""

import contextlib
import itertools
import random
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from bench import report
from bench.measuring import megabytes_of
from bench.slips import Slip, slips_of
from jsvd.analysis.compare.jobs import AnyJob
from jsvd.analysis.compare.pair import PolicyPair
from jsvd.analysis.compare.run import Comparison
from jsvd.analysis.jsv_policy import policy_of_jsv
from jsvd.analysis.process_pool import ProcessPool
from jsvd.cli.compare import DEFAULT_JOBS
from jsvd.policy.errors import PolicyError
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.rig.common import ROOT
from tests.rig.daemon import JSVD
from tests.rig.old_jsvs import SITES, site_with_jsv

PORTS, SEED, MOST_OPTIONS = 64, 1, 4
# Drawn slips that change no job, each with the reason. They are not counted; any other that is missed is.
HARMLESS = {
    ("smp-range", "when = \"pe == 'smp' and slots <= 32 <= max_slots\""): "it sets 32 where there is 32",
    ("memory-on-trial", "the rule is left out"): "a rule in audit mode does nothing to a job",
    ("smp-of-one", "it comes after mpi-whole-nodes"): "one is only for smp jobs, and the other for mpi",
    ("defaults", "it comes after runtime-limit"): "no h_rt and the default hour both pass every limit",
}


class _Found(Exception):
    pass


def _right_port(site: str) -> str:
    return (ROOT / "tests/data/old_jsvs" / f"{site}.toml").read_text()


def drawn(directory: Path, count: int, seed: int) -> list[tuple[str, Slip]]:
    """The kinds take turns, so that the commonest does not fill the draw. Only ports that load are drawn."""
    by_kind = defaultdict(list)
    for site in SITES:  # from fixed copies of the ports, so that a seed keeps its draw
        for slip in slips_of(_right_port(site)):
            (port := directory / site / "port.toml").write_text(slip.text)
            with contextlib.suppress(PolicyError):
                load_policy(port, BUILTINS)
                by_kind[slip.kind].append((site, slip))
    draw = random.Random(seed)
    shuffled = [draw.sample(slips, len(slips)) for _, slips in sorted(by_kind.items())]
    return [one for turn in itertools.zip_longest(*shuffled) for one in turn if one][:count]


def _pair(jsv: Path, port: Path) -> PolicyPair:
    policy = load_policy(port, BUILTINS)
    return PolicyPair(policy_of_jsv(jsv, policy), policy, None, "server")


def shortest_job(jsv: Path, port: Path) -> tuple[AnyJob | None, int]:
    """The job that differs, and how many were tried. A default run, which stops once it has its answer."""
    comparison = Comparison(_pair(jsv, port), DEFAULT_JOBS)

    def found() -> AnyJob | None:
        examples = (one for one in comparison.findings.examples.values() if one.attempts)
        jobs = [one.trial.job for one in examples if one.cause.kind == "difference"]
        return min(jobs, key=lambda job: job.size, default=None)

    def stop_if_found() -> None:
        if (job := found()) and job.options <= MOST_OPTIONS:
            raise _Found

    with ProcessPool(comparison.pair.running) as pool, contextlib.suppress(_Found):
        comparison.run(pool, progress=stop_if_found)
    return found(), comparison.findings.tried


def _agree(jsv: Path, port: Path, job: AnyJob) -> bool:
    with (pair := _pair(jsv, port)).running():
        trial = pair.try_job(job)
    return trial is not None and trial.old.agrees_with(trial.new)


def _slips(directory: Path, count: int, seed: int) -> None:
    report.section(f"compare: {count} ports with one slip each, against a Perl or a compiled JSV")
    jsvs = {
        (site, kind): site_with_jsv(directory / site, site, kind)[0] for site in SITES for kind in ("pl", "c")
    }
    ports, needed, draw = drawn(directory, count, seed), [], random.Random(seed)
    for site, slip in list(ports):
        if reason := HARMLESS.get((slip.rule, slip.change)):
            print(f"  changes nothing: {site}, rule {slip.rule}, {slip.change} ({reason})")
            ports.remove((site, slip))
            continue
        (port := directory / site / "port.toml").write_text(slip.text)
        job, tried = shortest_job(jsv := jsvs[site, draw.choice(("pl", "c"))], port)
        port.write_text(_right_port(site))
        assert not job or _agree(jsv, port, job), f"the right port of {site} differs too, on {job.line}"
        if job and job.options <= MOST_OPTIONS:
            needed.append(tried)
        else:
            how = f"only with {job.line}" if job else "missed"
            print(f"  {how}: {site} ({jsv.name}), rule {slip.rule}, {slip.kind}: {slip.change}", flush=True)
    title = f"found with a line of at most {MOST_OPTIONS} options ({len(needed)} of {len(ports)})"
    report.figure(title, 100 * len(needed) / len(ports), "%", at_least=95)
    report.figure("jobs until it was found, median", sorted(needed)[len(needed) // 2], "jobs")
    report.figure("jobs until it was found, at most", max(needed), "jobs")


def _cost(directory: Path) -> None:
    report.section(
        f"compare: a default run of {DEFAULT_JOBS:,} jobs, the university's Perl JSV against its port"
    )
    jsv, policy = site_with_jsv(directory / "university", "university", "pl")
    before, started, peak = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic(), 0.0
    process = subprocess.Popen([*JSVD, "compare", jsv, policy], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, megabytes_of(process.pid))
        time.sleep(0.2)
    assert process.returncode == 0, "the right port showed a difference"
    report.figure("time", time.monotonic() - started, "s", at_most=20)
    report.figure(
        "CPU time, with the JSV's", sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, "s"
    )
    report.figure("memory of all its processes, with the JSV's", peak, "MB", at_most=150)


def run(count: int = PORTS, seed: int = SEED) -> None:
    with tempfile.TemporaryDirectory() as directory:
        _cost(Path(directory))
        _slips(Path(directory), count, seed)
