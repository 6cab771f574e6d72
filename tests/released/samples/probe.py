"""A Python rule that reports what it can reach, in report.json beside its policy."""

import contextlib
import inspect
import json
from collections.abc import Mapping
from pathlib import Path

# The parts that docs/cluster.md describes, for one item of each table in examples/cluster.json.
PARTS = {
    "": "taken_at engine",
    ".complexes['h_vmem']": "name shortcut type relop requestable consumable default urgency",
    ".hosts['fzg1']": "name resources load",
    ".global_host": "name resources load",
    ".host_groups['@cpu']": "members hosts",
    ".queues['gpu.q']": "hosts pes slots total_slots h_rt s_rt h_cpu s_cpu h_vmem s_vmem h_rss s_rss "
    "h_data s_data h_stack s_stack h_core s_core h_fsize s_fsize",
    ".usersets['physics']": "type entries users groups",
    ".projects['ml']": "acl xacl",
    ".pes['mpi_8']": "name slots user_lists xuser_lists start_proc_args stop_proc_args allocation_rule "
    "control_slaves job_is_first_task urgency_slots qsort_args accounting_summary single_host slots_per_host",
    ".quotas['user_slots']": "description enabled",
    ".quotas['user_slots'].rules[0]": "name users projects pes queues hosts limits",
    ".usage": "taken_at jobs_by_user",
    ".usage.queues['gpu.q']": "free used reserved total running_jobs jobs_by_user enabled usable",
    ".usage.quotas[0]": "rule resource used limit user project pe queue host",
}
TABLES = ["complexes", "hosts", "host_groups", "queues", "usersets", "projects", "pes", "quotas"]
PATHS = [f"cluster{item}.{part}" for item, parts in PARTS.items() for part in parts.split()]
PATHS += [f"len(cluster.{table})" for table in TABLES]
# A user set's members have no order, so an expression's text for them is not fixed: count them.
SETS = ["cluster.usersets['physics'].users", "cluster.usersets['physics'].groups"]
EXPRESSIONS = [f"len({path})" if path in SETS else path for path in PATHS]
EXPRESSIONS += ["urgency_slots(cluster.pes['mpi_8'], 8, 32)"]
CALLS = [
    "list(cluster.queues)",
    "cluster.queues['gpu.q'].admits(user='fzann', group='fzphys', project='ml')",
    "cluster.queues['gpu.q'].admits('fzcat', 'fzstud', None)",
    "cluster.usersets['physics'].holds(user='fzann', group='fzphys')",
    "cluster.usersets['physics'].holds('fzcat', 'fzstud')",
    "cluster.pes['mpi_8'].urgency(low=8, high=32)",
    "cluster.pes['mpi_8'].urgency(8, 32)",
]


def signature(name, function):
    """Facts that callers rely on. A new optional parameter at the end leaves them all true."""
    parameters = inspect.signature(function).parameters.values()
    required = [one.name for one in parameters if one.default is one.empty]
    facts = [f"{name}() needs: {', '.join(required)}"]
    for position, one in enumerate(parameters):
        if one.kind is not one.KEYWORD_ONLY:
            facts.append(f"{name}() argument {position}: {one.replace(annotation=one.empty)}")
        if one.kind in (one.KEYWORD_ONLY, one.POSITIONAL_OR_KEYWORD):
            facts.append(f"{name}() keyword: {one.replace(annotation=one.empty)}")
    return facts


def members(value):
    """The public attributes of `value`, and its methods' signatures. Those of every float are left out."""
    found = [f"is a {kind.__name__}" for kind in (float,) if isinstance(value, kind)]
    for name in dir(value):
        if not name.startswith("_") and not hasattr(float, name):
            member = getattr(value, name)
            found += signature(name, member) if inspect.ismethod(member) else [name]
    return found


def _plain(value):
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value)
    return str(value) if isinstance(value, float) else value


def probe(job, rule):
    found = {"Job": members(job), "Rule": members(rule), "Job, fields that can be set": []}
    for name in found["Job"]:
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            setattr(job, name, getattr(job, name))
            found["Job, fields that can be set"].append(name)
    found["cluster, in Python"] = {
        source: json.dumps(_plain(eval(source, {"cluster": rule.cluster})), sort_keys=True)
        for source in PATHS + CALLS
    }
    Path("report.json").write_text(json.dumps(found))
