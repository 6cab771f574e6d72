"""A TOML table of test cases, read and checked."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from jsvd.expression.meaning import as_time
from jsvd.job.fields import FIELDS
from jsvd.job.past import LAST
from jsvd.job.text import suggest
from jsvd.job.values import Duration
from jsvd.job.verdicts import RuleOutcome, Side, Verdict
from jsvd.policy.options import DurationOption, NameList, Options, SizeOption, Texts
from jsvd.policy.source import Location, Source


def _moment(value: object) -> datetime:
    try:
        return as_time(value)
    except TypeError:
        raise ValueError("write a date and a time, like '2027-03-02 10:00'") from None


def _flattened(table: object) -> object:
    """`edits.l.h_rt` is a nested table to TOML, and one name to us."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, object] = {}
    for name, value in table.items():
        inner = value.items() if isinstance(value, dict) else [(None, value)]
        flat |= {name if key is None else f"{name}.{key}": item for key, item in inner}
    return flat


def _verdict(value: object) -> object:
    """Grid Engine's own spellings serve too."""
    return value.lower().replace("reject_wait", "defer") if isinstance(value, str) else value


class LookupState(Options):
    value: Any = None
    age: DurationOption = Duration(0)
    loaded: bool = True


class PastState(Options):
    jobs: int = Field(ge=0, le=LAST)
    memory: SizeOption | None = None
    runtime: DurationOption | None = None
    cores: float | None = Field(default=None, ge=0)
    measured: int | None = Field(default=None, ge=0, le=LAST)


def _or_absent(value: object) -> object:
    """TOML has no null, so `past = false` takes back what `[defaults]` gives."""
    return None if value is False else value


class Given(Options):
    """The circumstances of a submission: the keys of `[defaults]`, which a case may override."""

    user: str = "user"
    groups: NameList = Field(default=[])
    at: Annotated[datetime, PlainValidator(_moment)] | None = None
    side: Side = "server"
    cwd: str | None = None
    env: dict[str, str] = Field(default={})
    script: str | None = None
    lookup: dict[str, LookupState] = Field(default={})
    past: Annotated[PastState | None, BeforeValidator(_or_absent)] = None
    other_edits: bool = False
    second_pass: bool = True


class Case(Given):
    name: str = ""
    qsub: str
    repeat: int = Field(default=1, ge=1, le=100_000)
    verdict: Annotated[Verdict, BeforeValidator(_verdict)]
    reasons: Texts = Field(default=[])
    edits: Annotated[dict[str, Any], BeforeValidator(_flattened)] = Field(default={})
    removed: Texts = Field(default=[])
    notes: Texts = Field(default=[])
    rules: dict[str, RuleOutcome] = Field(default={})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.verdict != "correct" and (self.edits or self.removed):
            raise ValueError(f'a job with edits has the verdict "correct", not "{self.verdict}"')
        if self.verdict in ("accept", "correct") and self.reasons:
            raise ValueError("only a job that is rejected or deferred has reasons; do you mean notes?")
        return self


class _File(Options):
    version: Literal[1] = 1
    policy: str | None = None
    cluster: str | None = None
    users: dict[str, NameList] = Field(default={})
    defaults: dict[str, Any] = Field(default={})
    case: list[dict[str, Any]] = Field(default=[])


@dataclass
class Table:
    source: Source
    policy: Path | None
    cluster: Path | None
    cases: list[tuple[Location, Case]]


def load_table(path: Path) -> Table:
    """Raises PolicyError, with all the mistakes."""
    source = Source(path, "case")
    top = Location(source)
    if "rule" in source.document:
        top.within("rule").report("this is a policy; name it with -c, and give the table of cases here.")
        source.raise_mistakes()
    file = top.validate(_File, source.document) or _File()
    defaults = top.within("defaults").validate(Given, file.defaults) or Given()
    if not file.case and not source.mistakes:
        top.report("there are no cases: write each under [[case]].")
    cases = []
    for index, entry in enumerate(file.case):
        location = Location(source, index, str(entry.get("name") or f"case-{index + 1}"))
        if case := location.validate(Case, entry):
            cases.append((location, _completed(location, case, defaults, file.users)))
    source.raise_mistakes()
    policy, cluster = (path.parent / name if name else None for name in (file.policy, file.cluster))
    return Table(source, policy, cluster, cases)


def _lookups(case: Case, defaults: Given) -> dict[str, LookupState]:
    """A case that only ages a lookup keeps the value that `[defaults]` gives it."""
    states = defaults.lookup | case.lookup
    for name, state in case.lookup.items():
        if state.model_fields_set and state.value is None and name in defaults.lookup:
            states[name] = state.model_copy(update={"value": defaults.lookup[name].value})
    return states


def _completed(location: Location, case: Case, defaults: Given, users: dict[str, list[str]]) -> Case:
    own = case.model_fields_set
    found = {key: getattr(defaults, key) for key in defaults.model_fields_set - own}
    found |= {"env": defaults.env | case.env, "lookup": _lookups(case, defaults)}
    user = found.get("user", case.user)
    if "groups" not in own and user in users:
        found["groups"] = users[user]
    elif users and "user" in own | defaults.model_fields_set and not (case.groups or defaults.groups):
        location.within("user").report(
            f"{user} is not under [users], and has no groups.{suggest(user, users)}"
        )
    for key, paths in (("edits", case.edits), ("removed", case.removed)):
        for path in paths:
            name, _, item = path.partition(".")
            if name not in FIELDS:
                location.within(key, name).report(f"unknown field {name}.{suggest(name, FIELDS)}")
            elif bool(item) != (FIELDS[name].kind == "table"):
                problem = f"{name} has no parts." if item else f"name the item, as {name}.NAME."
                location.within(key, name).report(problem)
    return case.model_copy(update=found)
