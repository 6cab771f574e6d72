"""A job's raw parameters and variables, with a log of the changes made to them."""

from collections.abc import Mapping
from typing import NamedTuple

from jsvd.job.binding import binding_params, is_binding_param, read_binding
from jsvd.job.dialect import ALIASES, UNKNOWN_ENGINE, Dialect
from jsvd.job.errors import BadEdit
from jsvd.job.params import check_param, check_variable
from jsvd.job.resources import STOCK, Requests, Resources


class Change(NamedTuple):
    """One raw change. `name` is a parameter's, or a variable's where `is_env`."""

    is_env: bool
    name: str
    before: str | None
    after: str | None


_new = tuple.__new__  # makes a Change in a third of the time that its constructor takes


class Draft:
    """The one place where a job's state lives. `Job` is a typed view of it.

    Parameters are as the engine sends them, except that months count from 1. Bytes that are not UTF-8
    stand as surrogate escapes.

    `sent` and `sent_env` are the job as it was submitted, and `params` and `env` the job as it is now. Every
    change goes through `put`, which adds it to `change_log`, so that it can be reported or rolled back.
    """

    __slots__ = (
        "cache",
        "change_log",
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
    ) -> None:
        self.sent, self.sent_env = params, env
        self.params, self.env = params.copy(), env.copy()
        self.resources = resources
        self.dialect = dialect.for_job(params)
        self.groups = groups
        self.change_log: list[Change] = []
        self.lists: dict[str, Requests] = {}  # resource lists already split, by parameter
        self.cache: dict[str, object] = {}  # typed fields already read; it is also the Job's __dict__

    def restarted(self) -> "Draft":
        """The job as it now stands, as if it had been submitted so."""
        return Draft(self.params.copy(), self.env.copy(), self.resources, self.dialect, self.groups)

    def requests(self, param: str) -> Requests:
        requests = self.lists.get(param)
        if requests is None:
            requests = self.lists[param] = self.resources.split(self.params.get(param, ""))
        return requests

    def set_requests(self, param: str, requests: Requests) -> None:
        self.set_param(param, ",".join([request for request, _ in requests.values()]))
        self.lists[param] = requests

    def set_param(self, name: str, value: str | None) -> None:
        if value != self.params.get(name):
            value = check_param(name, value)
            # A limit on tasks means nothing to a job that is not an array, and qsub refuses it there.
            if name != "tc" or value is None or "t_max" in self.params:
                self.put(False, name, value)

    def set_variable(self, name: str, value: str | None) -> None:
        if value != self.env.get(name):
            self.put(True, name, check_variable(name, value))

    def set_binding(self, text: str | None) -> None:
        wanted = binding_params(text, self.dialect)
        # qmaster crashes if the job has, or once had, another kind of binding. A JSV cannot always see that.
        if "binding_exp_n" in wanted and self.sent.get("binding_strategy") != "explicit":
            raise BadEdit("an explicit binding can crash qmaster unless the job came with one; use linear")
        if "binding_strategy" in self.params:
            for name in [name for name in self.params if name.startswith("binding_") and name not in wanted]:
                self.put(False, name, None)
        for name, value in wanted.items():
            self.put(False, name, value)

    def set_args(self, args: tuple[str, ...]) -> None:
        if args and "CMDARG0" not in self.sent:
            raise BadEdit("Grid Engine ignores arguments given to a job that had none")
        for index in range(len(args), int(self.params.get("CMDARGS", 0))):
            self.set_param(f"CMDARG{index}", None)
        self.set_param("CMDARGS", str(len(args)))
        for index, arg in enumerate(args):
            if arg or self.params.get(f"CMDARG{index}") != "(null)":
                self.set_param(f"CMDARG{index}", arg)

    def merge(self, params: Mapping[str, str | None], env: Mapping[str, str | None]) -> None:
        """Take raw changes together, so that the parts of a binding or of a range count as one edit."""
        binding = {name: value for name, value in params.items() if is_binding_param(name)}
        if binding:
            # A JSV written for Son of Grid Engine speaks of binding_* on any engine.
            other = "bamount" if any(name.startswith("binding_") for name in binding) else "binding_strategy"
            merged = {k: v for k, v in {**self.params, **binding, other: None}.items() if v}
            if (text := read_binding(merged)) != read_binding(self.params):
                self.set_binding(text)
        for name, value in params.items():
            if name not in binding and not name.startswith("CMDARG"):
                self.set_param(ALIASES.get(name, name), value)
        if any(name.startswith("CMDARG") for name in params):
            after = {**self.params, **params}
            count = int(check_param("CMDARGS", after.get("CMDARGS")) or 0)
            if count > len(after):
                raise BadEdit(f"CMDARGS is {count}, but there are not that many arguments")
            self.set_args(tuple(after.get(f"CMDARG{index}") or "" for index in range(count)))
        for name, value in env.items():
            self.set_variable(name, value)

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
            for field in READERS.get(name) or READERS.get(name[:6], ()):
                self.cache.pop(field, None)

    def changed(self) -> tuple[dict[str, str | None], dict[str, str | None]]:
        """The parameters and the variables that now differ from what was sent."""
        params: dict[str, str | None] = {}
        env: dict[str, str | None] = {}
        for is_env, name, _, after in self.change_log:
            (env if is_env else params)[name] = after
        return (
            {k: v for k, v in params.items() if v != self.sent.get(k) and not self._respelled(k)},
            {k: v for k, v in env.items() if v != self.sent_env.get(k)},
        )

    def _respelled(self, param: str) -> bool:
        """Whether a resource list that was edited has come back to the same requests."""
        if param not in ("l_hard", "l_soft"):
            return False
        sent, now = self.sent.get(param, ""), self.requests(param)
        if sent.count(",") + 1 != len(now) or (before := self.resources.split(sent)).keys() != now.keys():
            return False
        read = self.resources.read
        try:
            return all(before[k] == now[k] or read(k, before[k][1]) == read(k, now[k][1]) for k in now)
        except ValueError:
            return False


# The typed fields to read again when a parameter changes. A family of parameters (CMDARG0,
# binding_type) goes by its first six letters. Each Field adds itself.
READERS: dict[str, tuple[str, ...]] = {}
