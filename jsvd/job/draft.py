"""A job's raw parameters and variables, with a log of the changes made to them."""

from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from jsvd.job.binding import binding_names, binding_params, is_binding_param, read_binding
from jsvd.job.dialect import ALIASES, SCOPED, SCOPES, UNKNOWN_ENGINE, Dialect
from jsvd.job.errors import BadEdit
from jsvd.job.params import check_param, check_variable
from jsvd.job.qsub_dialect import BINDING_OPTIONS
from jsvd.job.resources import STOCK, Requests, Resources, selection


class Change(NamedTuple):
    """One raw change. `name` is a parameter's, or a variable's where `is_env`."""

    is_env: bool
    name: str
    before: str | None
    after: str | None


class Complex(Protocol):
    """What a job needs to know of a resource's line in `qconf -sc`."""

    @property
    def consumable(self) -> str: ...


_RESOURCE_LISTS = ("l_hard", "l_soft")  # the ends of their names, in any scope
_PE_PARAMS = ("pe_name", "pe_min", "pe_max")
_NO_COMPLEXES: Mapping[str, Complex] = {}
_new = tuple.__new__  # makes a Change in a third of the time that its constructor takes


class Draft:
    """The one place where a job's state lives. `Job` is a typed view of it.

    Parameters are as the engine sends them, except that months count from 1. Bytes that are not UTF-8
    stand as surrogate escapes.

    `sent` and `sent_env` are the job as it was submitted, and `params` and `env` the job as it is now. Every
    change goes through `put`, which adds it to `change_log`, so that it can be reported or rolled back.
    """

    __slots__ = (
        "_aliased",
        "_setting",
        "cache",
        "change_log",
        "complexes",
        "dialect",
        "env",
        "groups",
        "lists",
        "params",
        "resources",
        "sent",
        "sent_env",
    )

    def __init__(
        self,
        params: dict[str, str],
        env: dict[str, str],
        resources: Resources = STOCK,
        dialect: Dialect = UNKNOWN_ENGINE,
        groups: tuple[str, ...] | None = None,
        aliased: bool | None = None,
    ) -> None:
        """`dialect` is the policy's setting. With `aliased`, it goes to `Dialect.for_job`."""
        self.sent, self.sent_env = params, env
        self.params, self.env = params.copy(), env.copy()
        self.resources = resources
        self._setting, self._aliased = dialect, aliased
        self.dialect = dialect.for_job(params, aliased)
        self.complexes = _NO_COMPLEXES
        self.groups = groups
        self.change_log: list[Change] = []
        self.lists: dict[str, Requests] = {}  # lists already split, by parameter
        self.cache: dict[str, object] = {}  # typed fields already read; it is also the Job's __dict__

    def as_if_submitted(self) -> "Draft":
        """The job as it now stands, as if it had been submitted so."""
        return Draft(self.params.copy(), self.env.copy(), self.resources, self.dialect, self.groups)

    def take_from_cluster(self, engine: Dialect, complexes: Mapping[str, Complex]) -> None:
        """Take the cell's engine where the policy's setting leaves it open, and the cell's resources."""
        self.complexes = complexes
        if engine is not self._setting and self._setting.covers(engine.name):
            self.dialect = engine.for_job(self.sent, self._aliased)

    def came_with_scopes(self) -> bool:
        """Whether it was submitted with requests for only its master task, or only the others."""
        return not self.sent.keys().isdisjoint(SCOPED)

    def requests(self, param: str) -> Requests:
        """The entries of a resource list or of the context, split once. The caller must not change them."""
        requests = self.lists.get(param)
        if requests is None:
            split = _split_context if param == "ac" else self.resources.split
            requests = self.lists[param] = split(self.params.get(param, ""))
        return requests

    def set_requests(self, param: str, requests: Requests) -> None:
        text = ",".join([request for request, _ in requests.values()])
        self.set_param(param, text)
        if " " not in text:  # spaces may have been collapsed
            self.lists[param] = requests

    def set_param(self, name: str, value: str | None) -> None:
        if value != self.params.get(name):
            value = check_param(name, value)
            if value is None and name == "pe_name":
                self._leave_scopes()
            # A limit on tasks means nothing to a job that is not an array, and qsub refuses it there.
            if name != "tc" or value is None or "t_max" in self.params:
                self.put(False, name, value)

    def set_variable(self, name: str, value: str | None) -> None:
        if value != self.env.get(name):
            self.put(True, name, check_variable(name, value))

    def set_queues(self, queues: str | None, master: str | None) -> None:
        """Set -q and -masterq, each in the scope in which the engine takes it."""
        shared, slave = queues, None
        if master and self.dialect.scopes:
            if "pe_name" in self.params:
                shared, slave = None, queues
            else:  # a serial job has no scopes, and its one task is the master
                shared, master = master, None
        self.set_param("q_hard", shared)
        self.set_param("masterq", master)
        self.set_param("slave_q_hard", slave)

    def _leave_scopes(self) -> None:
        """The job loses its PE, and with it every task but the master."""
        if not self.dialect.scopes:
            self.set_param("masterq", None)  # qmaster refuses it for a serial job
            return
        # The engine keeps an emptied scope, and then refuses the job for having one.
        if self.came_with_scopes():
            raise BadEdit("Open Cluster Scheduler cannot take the PE from a job that has -masterq or -scope")
        self.set_queues(self.params.get("masterq") or self.params.get("q_hard"), None)
        self.set_requests("l_hard", self.requests("l_hard") | self.requests("master_l_hard"))
        self.set_param("master_l_hard", None)
        self.set_param("slave_l_hard", None)

    def set_binding(self, text: str | None) -> None:
        """On Open Cluster Scheduler 9.0 this does nothing where the reply could crash a qmaster."""
        wanted, came_with = binding_params(text, self.dialect), self.sent.get("binding_strategy")
        # qmaster crashes if the job has, or once had, another kind of binding. A JSV cannot always see that.
        if "binding_exp_n" in wanted and came_with != "explicit":
            raise BadEdit("an explicit binding can crash qmaster unless the job came with one; use linear")
        if self.dialect.binding_needs_empty_list:
            if came_with == "explicit" and wanted and "binding_exp_n" not in wanted:
                raise BadEdit("Open Cluster Scheduler 9.0 cannot change the kind of an explicit binding")
            if not came_with and not self.dialect.confirmed:
                return
            # At the server, or after qresub, it would pass for a job that never had a binding. Giving it one
            # then crashes qmaster: see encode._EMPTY_LIST.
            if came_with and not wanted:
                wanted = {name: self.sent[name] for name in binding_names(self.sent)}
        if "binding_strategy" in self.params:
            for name in binding_names(self.params):
                if name not in wanted:
                    self.put(False, name, None)
        for name, value in wanted.items():
            self.put(False, name, value)

    def why_no_args(self) -> str | None:
        """Why the job cannot be given arguments, if it cannot."""
        if "CMDARG0" in self.sent:
            return None
        return "Grid Engine ignores arguments given to a job that had none"

    def set_args(self, args: tuple[str, ...]) -> None:
        if args and (reason := self.why_no_args()):
            raise BadEdit(reason)
        for index in range(len(args), int(self.params.get("CMDARGS", 0))):
            self.set_param(f"CMDARG{index}", None)
        self.set_param("CMDARGS", str(len(args)))
        for index, arg in enumerate(args):
            if arg or self.params.get(f"CMDARG{index}") != "(null)":
                self.set_param(f"CMDARG{index}", arg)

    def merge(self, params: Mapping[str, str | None], env: Mapping[str, str | None]) -> None:
        """Take raw changes together, so that the parts of a binding or of a range count as one edit."""
        if binding := {name: value for name, value in params.items() if is_binding_param(name)}:
            self._merge_binding(binding)
        args = {name: value for name, value in params.items() if name.startswith("CMDARG")}
        others = {ALIASES.get(k, k): v for k, v in params.items() if k not in binding and k not in args}
        has_own_pe = "pe_name" in self.params and "pe_name" in self.sent
        for name, value in others.items():
            self.set_param(name, value)
        if "pe_name" in self.params and not has_own_pe and not others.keys().isdisjoint(_PE_PARAMS):
            self._complete_range()
        if self.dialect.scopes and not others.keys().isdisjoint((*SCOPED, *SCOPES["global"])):
            self._settle_scopes()
        if args:
            self._merge_args(args)
        for name, value in env.items():
            self.set_variable(name, value)

    def _complete_range(self) -> None:
        """The engine would queue a job with no slots if it were given a PE and only part of a range."""
        least = max(1, int(self.params.get("pe_min", 0)))
        self.set_param("pe_min", str(least))
        self.set_param("pe_max", str(max(least, int(self.params.get("pe_max", 0)))))

    def _merge_binding(self, changes: dict[str, str | None]) -> None:
        """A JSV may speak of binding_* or of bamount on any engine."""
        options = {name: value for name, value in changes.items() if name in BINDING_OPTIONS}
        if self.dialect.binding_options:
            for name, value in options.items():
                self.set_param(name, value or ("0" if name == "bamount" else None))
            if "binding_strategy" not in changes or options.get("bamount"):
                return
        elif len(options) == len(changes) and "bamount" not in options:
            return  # the engine would ignore them
        other = "bamount" if len(options) < len(changes) else "binding_strategy"
        names = (*binding_names(self.params), *BINDING_OPTIONS)
        merged = {name: self.params.get(name) for name in names} | changes | {other: None}
        if (text := read_binding({k: v for k, v in merged.items() if v})) != read_binding(self.params):
            self.set_binding(text)

    def _settle_scopes(self) -> None:
        """After raw edits: move the queues to where the engine takes them, and refuse what it would."""
        get = self.params.get
        if get("q_hard") and (get("masterq") or get("slave_q_hard")):
            self.set_queues(get("q_hard"), get("masterq"))
        for param in SCOPED:
            if param in self.params and "pe_name" not in self.params:
                raise BadEdit(f"Open Cluster Scheduler takes {param} only for a parallel job")
        for param in ("master_l_hard", "slave_l_hard"):
            if both := self.requests("l_hard").keys() & self.requests(param).keys():
                raise BadEdit(f"Open Cluster Scheduler cannot take {min(both)} in both l_hard and {param}")

    def _merge_args(self, changes: dict[str, str | None]) -> None:
        if "CMDARGS" not in changes and all(v and k in self.params for k, v in changes.items()):
            for name, value in changes.items():  # the others need not be looked at
                self.set_param(name, value)
            return
        after: Mapping[str, str | None] = ChainMap(changes, self.params)  # type: ignore[arg-type]
        count = int(check_param("CMDARGS", after.get("CMDARGS")) or 0)
        if count > len(self.params) + len(changes):
            raise BadEdit(f"CMDARGS is {count}, but there are not that many arguments")
        self.set_args(tuple(after.get(f"CMDARG{index}") or "" for index in range(count)))

    def put(self, is_env: bool, name: str, value: str | None) -> None:
        """Record a change that is known to be valid."""
        before = (self.env if is_env else self.params).get(name)
        if before != value:
            self.change_log.append(_new(Change, (is_env, name, before, value)))
            self._store(is_env, name, value)

    def roll_back(self, length: int) -> None:
        """Undo all but the first `length` changes."""
        while len(self.change_log) > length:
            change = self.change_log.pop()
            self._store(change.is_env, change.name, change.before)

    def _store(self, is_env: bool, name: str, value: str | None) -> None:
        table = self.env if is_env else self.params
        if value is None:
            del table[name]
        else:
            table[name] = value
        if not is_env:
            self.lists.pop(name, None)
            self.lists.pop(EVERY_SCOPE, None)
            for field in READERS.get(name) or READERS.get(name[:6], ()):
                self.cache.pop(field, None)

    def changed(self) -> tuple[dict[str, str | None], dict[str, str | None]]:
        """The parameters and the variables that now differ from what was sent."""
        params: dict[str, str | None] = {}
        env: dict[str, str | None] = {}
        for is_env, name, _, after in self.change_log:
            (env if is_env else params)[name] = after
        params = {
            name: value
            for name, value in params.items()
            if value != self.sent.get(name) and not (name.endswith(_RESOURCE_LISTS) and self._respelled(name))
        }
        return params, {k: v for k, v in env.items() if v != self.sent_env.get(k)}

    def _respelled(self, param: str) -> bool:
        """Whether a resource list that was edited has come back to the same requests."""
        sent, now = self.sent.get(param, ""), self.requests(param)
        if sent.count(",") + 1 < len(now) or (before := self.resources.split(sent)).keys() != now.keys():
            return False
        if any(selection(before[name]) != selection(now[name]) for name in now if before[name] != now[name]):
            return False
        read = self.resources.read
        try:
            return all(before[k] == now[k] or read(k, before[k][1]) == read(k, now[k][1]) for k in now)
        except ValueError:
            return False


def _split_context(text: str) -> Requests:
    entries = ((entry, *entry.partition("=")) for entry in text.split(",") if entry)
    return {name: (entry, value) for entry, name, _, value in entries}


EVERY_SCOPE = "*"  # in `Draft.lists`, the hard resources of all scopes together

# The typed fields to read again when a parameter changes. A family of parameters (CMDARG0,
# binding_type) goes by its first six letters. Each Field adds itself.
READERS: dict[str, tuple[str, ...]] = {}
