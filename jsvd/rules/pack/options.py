"""The options of `pack`, and the checks on how they are combined."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from jsvd.expression.windows import Window
from jsvd.job.text import suggest
from jsvd.policy.options import (
    DurationOption,
    NameList,
    Options,
    Period,
    SizeOption,
    WindowOption,
    split_names,
    window_text,
)
from jsvd.policy.setup import Setup

_QUEUE_NAME = re.compile(r"""[^\s,@*?\[\]|&!()/:'"\\{}=]+""")
_Count = Annotated[int, Field(ge=1)]
_NEED_PRIME = ("holidays", "exempt", "prime_runtime", "drain_before_nonprime", "early_nonprime")
# Options that have no effect without another.
_PARTNERS = {"reserved_slots": "drain_by", "avoid_fragments": "max_jobs", "idle_for": "early_nonprime"}


class _Limits(Options):
    """A queue's settings. One that is given for the whole rule is the default for every queue."""

    min_slots: _Count | None = Field(
        default=None,
        description="The fewest slots. A slot range is checked and counted by its minimum, and is not "
        "changed.",
    )
    max_slots: _Count | None = Field(default=None, description="The most slots.")
    min_runtime: DurationOption | None = Field(default=None, description="The shortest runtime.")
    max_runtime: Period | None = Field(default=None, description="The longest runtime.")
    min_memory: SizeOption | None = Field(
        default=None,
        description="The least memory. It is compared with the request as written, which is for each "
        "slot. A job that asks for none counts as 0.",
    )
    max_memory: SizeOption | None = Field(
        default=None, description="The most memory, compared in the same way."
    )
    users: NameList | None = Field(
        default=None,
        description="The queue takes only these users, and the members of `groups`. The cluster's own "
        "lists apply too.",
    )
    groups: NameList | None = Field(
        default=None, description="Groups, primary or not, whose members the queue takes."
    )
    prime_runtime: DurationOption | None = Field(
        default=None, description="How much of a job's run may fall in prime time. With `0`, none may."
    )
    drain_before_nonprime: bool | None = Field(
        default=None, description="With `true`, a job that starts in prime time must also end in it."
    )
    early_nonprime: DurationOption | None = Field(
        default=None,
        description="Within this time of the end of prime time, the queue ignores prime time if it has "
        "had no job for `idle_for`. Once it has taken a job in this way, it does so until "
        "that prime time ends.",
    )
    idle_for: DurationOption | None = Field(default=None, description="See `early_nonprime`. By default 0.")
    drain_by: WindowOption | None = Field(
        default=None,
        description="A time such as `2027-03-04 08:00`, or a repeating one such as `Fri 18:00`. Once a "
        "time with a date has passed, the queue no longer drains.",
    )
    reserved_slots: Annotated[int, Field(ge=0)] | None = Field(
        default=None,
        description="The slots to have free at `drain_by`. Without it, only jobs that end in time are taken.",
    )
    max_jobs_per_user: _Count | None = Field(default=None, description="As `max_jobs`, for each user.")
    max_jobs: _Count | None = Field(
        default=None,
        description="The most running jobs, each array task counting as one. This only sends jobs to "
        "later queues. To enforce a limit, use a resource quota.",
    )
    avoid_fragments: bool | None = Field(
        default=None,
        description="With `true`, a queue that has `max_jobs` keeps no slots free that its further jobs "
        "could not fill. The largest job is `max_slots`, or what the queue's parallel "
        "environments allow if that is less.",
    )


class QueueOptions(_Limits):
    name: str = Field(description="The cluster queue.")


class Dedicated(Options):
    window: WindowOption = Field(
        description="When no job should run. You can give `start` and `end` instead."
    )
    queues: NameList | None = Field(
        default=None, description="The queues that it closes. By default all of the rule's."
    )


class _Span(Options):
    """Another way to write a dedicated time."""

    start: WindowOption
    end: WindowOption
    queues: NameList | None = None


# What the two functions below take, for `jsvd schema`.
_QueueForms = str | QueueOptions | list[str | QueueOptions] | dict[str, _Limits]
_DedicatedForms = WindowOption | Dedicated | _Span | list[WindowOption | Dedicated | _Span]


def _queue_tables(value: object) -> object:
    if isinstance(value, str):
        value = split_names([value])
    if isinstance(value, dict) and "name" not in value:
        if not all(isinstance(table, dict) and "q" not in table for table in value.values()):
            raise ValueError('give a list of names or tables; or quote each name, as in queues."short.q"')
        value = [{"name": name, **table} for name, table in value.items()]
    if value == []:
        raise ValueError("name at least one queue")
    return [{"name": entry} if isinstance(entry, str) else entry for entry in _listed(value)]


def _dedicated_tables(value: object) -> object:
    tables = [dict(entry) if isinstance(entry, dict) else {"window": entry} for entry in _listed(value)]
    for table in tables:
        if "window" not in table and {"start", "end"} <= table.keys():
            table["window"] = f"{window_text(table.pop('start'))} to {window_text(table.pop('end'))}"
    return tables


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


class PackOptions(_Limits):
    queues: Annotated[
        list[QueueOptions], BeforeValidator(_queue_tables, json_schema_input_type=_QueueForms)
    ] = Field(
        description="Cluster queues in order, each a name or a table. A queue's key can also be given for"
        " the whole rule, and is then the default for every queue."
    )
    memory_resource: str = Field(
        default="h_vmem", description="The request that `min_memory` and `max_memory` are compared with."
    )
    dedicated: Annotated[
        list[Dedicated], BeforeValidator(_dedicated_tables, json_schema_input_type=_DedicatedForms)
    ] = Field(default=[], description="Times in which no job should run: a list of windows or of tables.")
    prime: WindowOption | None = Field(default=None, description="Prime time: a window, or a list of them.")
    holidays: Annotated[WindowOption | None, BeforeValidator(lambda value: value or None)] = Field(
        default=None, description="Dates or ranges of dates on which there is no prime time."
    )
    exempt: str | None = Field(
        default=None, description="An expression. Prime time does not limit a job for which it is true."
    )
    allocations: str | None = Field(
        default=None, description="The name of a lookup with `used` and `granted` for each group."
    )

    @model_validator(mode="before")
    @classmethod
    def _prime_table(cls, table: Any) -> Any:
        """`prime = { window = ..., holidays = ... }` is the same as those keys beside `prime`."""
        prime = table.get("prime") if isinstance(table, dict) else None
        if isinstance(prime, dict) and "window" in prime and prime.keys().isdisjoint(table):
            return table | {"prime" if key == "window" else key: value for key, value in prime.items()}
        return table

    def dedicated_for(self, queue: str) -> Window | None:
        texts = [one.window.text for one in self.dedicated if one.queues is None or queue in one.queues]
        return Window(texts) if texts else None


def read_options(setup: Setup) -> tuple[PackOptions, list[QueueOptions]]:
    """The rule's options, and each queue's with the defaults filled in. Reports any errors."""
    options = setup.options(PackOptions)
    shared = {key: getattr(options, key) for key in options.model_fields_set & _Limits.model_fields.keys()}
    queues = [
        queue.model_copy(update={key: shared[key] for key in shared.keys() - queue.model_fields_set})
        for queue in options.queues
    ]
    seen = set()
    for index, (queue, own) in enumerate(zip(queues, options.queues, strict=True)):
        if not _QUEUE_NAME.fullmatch(queue.name):
            setup.report("queues", f"{queue.name!r} is not a cluster queue's name: no host, no wildcard.")
        elif queue.name in seen:
            setup.report("queues", f"{queue.name} is listed twice.")
        seen.add(queue.name)
        _check_queue(setup, index, queue, own)
    if options.avoid_fragments and not any(queue.max_jobs for queue in queues):
        setup.report("avoid_fragments", "it works on queues with max_jobs, and none has that.")
    if options.reserved_slots is not None and not any(queue.drain_by for queue in queues):
        setup.report("reserved_slots", "it works on queues with drain_by, and none has that.")
    if options.idle_for is not None and all(queue.early_nonprime is None for queue in queues):
        setup.report("idle_for", "it works with early_nonprime, which is not given.")
    memory = setup.resources.shortcuts.get(options.memory_resource, options.memory_resource)
    if setup.resources.types.get(memory) != "memory":
        sizes = [name for name, kind in setup.resources.types.items() if kind == "memory"]
        hint = suggest(memory, sizes) or " Declare it under [resources]."
        setup.report("memory_resource", f"{memory} is not a resource of type memory.{hint}")
    _check_windows(setup, options)
    return options.model_copy(update={"memory_resource": memory}), queues


def _check_queue(setup: Setup, index: int, queue: QueueOptions, own: QueueOptions) -> None:
    def report(key: str, message: str) -> None:
        location = ("queues", index, key) if key in own.model_fields_set else key
        setup.report(location, f"{queue.name}: {message}")

    for amount in ("slots", "runtime", "memory"):
        least, most = getattr(queue, f"min_{amount}"), getattr(queue, f"max_{amount}")
        if least is not None and most is not None and least > most:
            report(f"min_{amount}", f"min_{amount} ({least}) is above max_{amount} ({most}).")
    for key, partner in _PARTNERS.items():
        if getattr(own, key) and getattr(queue, partner) is None and not setup.given(partner):
            report(key, f"{key} does nothing without {partner}.")
    for key in _NEED_PRIME if not setup.given("prime") else ():
        if key in own.model_fields_set and getattr(own, key) is not False:
            report(key, f'{key} needs prime time: add, for example, prime = "Mon-Fri 08:00-18:00".')


def _check_windows(setup: Setup, options: PackOptions) -> None:
    for key in _NEED_PRIME if not setup.given("prime") else ():
        if getattr(options, key) is not None and getattr(options, key) is not False:
            setup.report(key, f'{key} needs prime time: add, for example, prime = "Mon-Fri 08:00-18:00".')
    if options.prime and (shared := options.prime.overlap()):
        setup.report("prime", f"two of its parts overlap at {shared}: join them.")
    if options.holidays and options.holidays.repeats:
        setup.report("holidays", "holidays are dates, such as 2027-12-25; leave weekly days out of prime.")
    names = [queue.name for queue in options.queues]
    for name in (name for one in options.dedicated for name in one.queues or () if name not in names):
        setup.report(("dedicated", "queues"), f"{name} is not in this rule's queues.{suggest(name, names)}")
    overlaps: dict[str, str] = {}
    for name in names:
        if (window := options.dedicated_for(name)) and (shared := window.overlap()):
            overlaps.setdefault(shared, name)
    for shared, name in overlaps.items():
        setup.report("dedicated", f"two windows for {name} overlap at {shared}: join or shorten them.")
