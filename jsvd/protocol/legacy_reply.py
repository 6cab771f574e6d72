"""What a site's existing JSV has said of one job, and how its edits are made."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from jsvd.job.binding import is_binding_param
from jsvd.job.dialect import ALIASES
from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit
from jsvd.job.params import MISHANDLED, PARAM_NAME, shape_of
from jsvd.job.qsub import full_date
from jsvd.job.verdicts import Verdict
from jsvd.protocol.decode import DATES, shift_month

_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(\.[0-9]*)?")


@dataclass(slots=True)
class Reply:
    """What a JSV has said of one job."""

    verdict: Verdict | None = None  # accept, reject or defer
    text: str = ""
    logs: list[str] = field(default_factory=list)
    params: dict[str, str | None] = field(default_factory=dict)
    env: dict[str, str | None] = field(default_factory=dict)

    faults: list[str] = field(default_factory=list)
    """What its owner should fix, but is no reason to refuse this job."""

    def apply(self, draft: Draft, now: float) -> None:
        """Make its edits. Raises BadEdit for one that the engine would refuse the job for.

        An edit that the engine would ignore or garble is dropped, and added to `faults`. So is a binding that
        we cannot pass on: the job then runs unbound, as it does when the engine cannot make a binding.
        """
        params = {
            name: _plain(name, value, now) if value else None
            for name, value in self.params.items()
            if PARAM_NAME.fullmatch(name)
            and not _is_echo(value, draft.params.get(ALIASES.get(name, name)), name in DATES)
        }
        env = {name: value for name, value in self.env.items() if not _is_echo(value, draft.env.get(name))}
        ignored: dict[str, list[str]] = {}
        for name, reason in list(_ineffective_edits(params, draft)):
            del params[name]
            ignored.setdefault(reason, []).append(name)
        for reason, names in ignored.items():
            self._dropped(", ".join(names[:10]), reason)
        for name in [name for name, value in env.items() if value and "=" in name]:
            del env[name]
            self._dropped(f"the variable {name[:40]}", "the name has an = in it")
        binding = {name: params.pop(name) for name in list(params) if is_binding_param(name)}
        if params or env:
            draft.merge(params, env)
        try:
            draft.merge(binding, {})
        except BadEdit as error:
            self._dropped("the binding", str(error))

    def _dropped(self, what: str, reason: str) -> None:
        self.faults.append(f"its change of {what} was dropped: {reason}")


def _ineffective_edits(params: Mapping[str, str | None], draft: Draft) -> Iterator[tuple[str, str]]:
    """The edits that the engine takes a job with, but that do not do what they say; and why."""
    for name, value in params.items():
        if name in MISHANDLED:
            yield name, MISHANDLED[name]
        elif name.startswith("CMDARG") and (reason := draft.why_no_args()):
            yield name, reason
        elif name.startswith("binding_") and draft.dialect.binding_is_constraint:
            # As a binding of this engine's own kind, it could make the job wait for ever.
            yield name, "this engine ignores it; set bamount instead, or use the rule bind"
        elif name == "js" and value and value.startswith("-"):
            yield name, "a job share cannot be negative"


def escaped(text: str) -> str:
    """A value as the JSV is sent it, on one line."""
    return text.replace("\n", "\\n").replace("\r", "\\r")


def _is_echo(value: str | None, present: str | None, is_date: bool = False) -> bool:
    """A value sent back as it came is no edit, though escaping or the month's base makes it look like one."""
    if value is None or present is None:
        return value is present
    return value.split() == escaped(shift_month(present, -1) if is_date else present).split()


def _plain(name: str, value: str, now: float) -> str:
    """The plain spelling of a value that the engine reads leniently, such as a list with a stray comma."""
    if name.endswith(("l_hard", "l_soft")) or name == "M":
        return ",".join(value.replace(",", " ").split())
    if shape_of(name) == "list":
        items = value.split(",")
        return ",".join(filter(None, items if name == "ac" else map(str.strip, items)))
    if (shape_of(name) == "number" or name == "binding_amount") and (number := _NUMBER.fullmatch(value)):
        return str(int(number[1]))
    if name == "h" and value in ("U", "s", "o"):  # the engine makes a user's hold of each
        return "u"
    if name in DATES:
        try:
            return full_date(value, datetime.fromtimestamp(now))
        except ValueError:
            raise BadEdit(f"{name} takes a real time as [[CC]YY]MMDDhhmm[.SS], not {value[:80]!r}") from None
    return value
