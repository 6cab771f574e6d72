"""Comparing a job that Grid Engine sent with one built from its qsub line."""

import re

from jsvd.job.fields import FIELDS
from jsvd.job.job import Job

_ESCAPED = str.maketrans({"\a": r"\a", "\b": r"\b", "\t": r"\t", "\v": r"\v", "\f": r"\f"})  # as it is sent
_PATHS = ("stdin", "stdout", "stderr", "shell_path")
_ADDED_VARIABLES = ("TERM", "QRSH_PORT", "QRSH_COMMAND")


def comparable(draft):
    """Every typed field, less what the engine adds (id, mail host, variables) or hides (commas of paths)."""
    job = Job(draft)
    fields = {name: getattr(job, name) for name in FIELDS if name not in ("params", "groups", "job_id")}
    return fields | {
        "l": dict(job.l),
        "soft": dict(job.soft),
        "ac": dict(job.ac),
        "env": {
            name: value.translate(_ESCAPED) for name, value in job.env.items() if name not in _ADDED_VARIABLES
        },
        "mail_to": tuple(address.removesuffix("@localhost") for address in job.mail_to),
        **{name: fields[name] and re.sub(",:?", "", fields[name]) for name in _PATHS},
    }
