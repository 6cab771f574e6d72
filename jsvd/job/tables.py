"""A job's tables: `l`, `soft`, `ac`, `env` and `params`, as dictionaries that check what is put in."""

from collections.abc import Container, Iterator, Mapping, MutableMapping
from typing import Any

from jsvd.job import scopes
from jsvd.job.dialect import ALIASES
from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit
from jsvd.job.resources import Requests
from jsvd.job.text import show


def as_text(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, (int, float)):
        return show(value)
    raise BadEdit(f"{name} takes text, not {value!r}")


class Table(MutableMapping[str, Any]):
    """Setting a name to None removes it."""

    __slots__ = ("_draft",)

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    def _items(self) -> dict[str, Any]:
        raise NotImplementedError

    def get(self, name: str, default: Any = None) -> Any:
        return self._items().get(name, default)

    def __getitem__(self, name: str) -> Any:
        value = self.get(name)
        if value is None:
            raise KeyError(name)
        return value

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self[name] = None

    def __contains__(self, name: object) -> bool:
        return name in self._items()

    def __iter__(self) -> Iterator[str]:
        return iter(tuple(self._items()))

    def __len__(self) -> int:
        return len(self._items())

    def __repr__(self) -> str:
        return repr(dict(self))

    def covers(self, name: str) -> bool:
        """Whether a default has nothing to add."""
        return name in self

    def change_all(self, values: Mapping[str, object]) -> None:
        """Assign each in turn. A table that is one parameter is written once."""
        for name, value in values.items():
            self[name] = value

    def fill(self, name: str, value: object) -> None:
        """Give a default for a name that the table does not cover."""
        self[name] = value

    def fill_all(self, values: Mapping[str, object]) -> None:
        """Give each as a default."""
        self.change_all({name: value for name, value in values.items() if name not in self})


class Environment(Table):
    __slots__ = ()

    def _items(self) -> dict[str, Any]:
        return self._draft.env

    def __setitem__(self, name: str, value: object) -> None:
        self._draft.set_variable(name, None if value is None else as_text(name, value))


class Params(Table):
    __slots__ = ()

    def _items(self) -> dict[str, Any]:
        return self._draft.params

    def get(self, name: str, default: Any = None) -> Any:
        return self._draft.params.get(ALIASES.get(name, name), default)

    def __setitem__(self, name: str, value: object) -> None:
        self.change_all({name: value})

    def change_all(self, values: Mapping[str, object]) -> None:
        self._draft.merge({name: None if v is None else as_text(name, v) for name, v in values.items()}, {})


class Context(Table):
    """`-ac`. A name given with no value reads as empty text."""

    __slots__ = ()

    def _items(self) -> dict[str, Any]:
        return self._draft.requests("ac")

    def get(self, name: str, default: Any = None) -> Any:
        entry = self._draft.requests("ac").get(name)
        return default if entry is None else entry[1]

    def __setitem__(self, name: str, value: object) -> None:
        self.change_all({name: value})

    def change_all(self, values: Mapping[str, object]) -> None:
        changes: scopes.Changes = {}
        for name, value in values.items():
            text = None if value is None else " ".join(as_text(name, value).split())
            if text == self.get(name):
                continue
            if text is not None and (not name or {",", "=", " "} & set(name) or "," in text):
                raise BadEdit(f"the context cannot hold {name!r} = {text[:80]!r}: a comma would split it")
            if text is not None and name[0] in "+-":  # the engine takes these for its marks of -ac and -dc
                raise BadEdit(f"a name in the context cannot begin with + or -, as {name[:80]!r} does")
            changes[name] = None if text is None else (f"{name}={text}" if text else name, text)
        if changes:
            entries = {name: entry for name, entry in {**self._items(), **changes}.items() if entry}
            self._draft.set_requests("ac", _quotes_last(entries, changes))


def _quotes_last(entries: Requests, changed: Container[str]) -> Requests:
    """The engine reads all that follows a quote as one value, commas too, so nothing else may come after.

    A value such as "x,y,z" came as several entries, so those between the first and the last quote stay there.
    """
    names = list(entries)
    quoted = [at for at, (entry, _) in enumerate(entries.values()) if "'" in entry or '"' in entry]
    if not quoted:
        return entries
    if len(quoted) > 1 and any(names[at] in changed for at in quoted):
        first, second = (names[at][:80] for at in quoted[:2])
        raise BadEdit(
            f"the context cannot hold a quote in both {first!r} and {second!r}: they would be joined"
        )
    between = names[quoted[0] : quoted[-1] + 1]
    last = {name: entries[name] for name in between if name not in changed or len(between) == 1}
    return {name: entry for name, entry in entries.items() if name not in last} | last


class RequestTable(Table):
    """`-l`, by full name or shortcut. `jsvd.job.scopes` deals with a job that has master or slave lists."""

    __slots__ = ("_param",)

    def __init__(self, draft: Draft, param: str) -> None:
        self._draft = draft
        self._param = param

    def _is_scoped(self) -> bool:
        params = self._draft.params
        return ("master_l_hard" in params or "slave_l_hard" in params) and self._param == "l_hard"

    def _items(self) -> Requests:
        return scopes.all_requests(self._draft) if self._is_scoped() else self._draft.requests(self._param)

    def __contains__(self, name: object) -> bool:
        return self._draft.resources.shortcuts.get(name, name) in self._items()  # type: ignore[call-overload]

    def get(self, name: str, default: Any = None) -> Any:
        draft = self._draft
        name = draft.resources.shortcuts.get(name, name)
        # Nearly every rule comes here, so these two lines spare the calls where they can.
        if ("master_l_hard" in draft.params or "slave_l_hard" in draft.params) and self._is_scoped():
            return scopes.largest(draft, name) if name in scopes.all_requests(draft) else default
        request = (draft.lists.get(self._param) or draft.requests(self._param)).get(name)
        return default if request is None else draft.resources.read(name, request[1])

    def covers(self, name: str) -> bool:
        draft = self._draft
        name = draft.resources.shortcuts.get(name, name)
        return scopes.is_covered(draft, name) if self._is_scoped() else name in draft.requests(self._param)

    def setdefault(self, name: str, default: Any = None) -> Any:
        self.fill_all({name: default})
        return self.get(name)

    def __setitem__(self, name: str, value: object) -> None:
        draft = self._draft
        name = draft.resources.shortcuts.get(name, name)
        if value is None or self._is_scoped() or name in (requests := draft.requests(self._param)):
            self.change_all({name: value})
        else:  # by far the most common edit
            text = draft.resources.write(name, value)
            draft.set_requests(self._param, {**requests, name: (f"{name}={text}", text)})

    def fill(self, name: str, value: object) -> None:
        if self._is_scoped():
            self.fill_all({name: value})
        else:
            self[name] = value

    def change_all(self, values: Mapping[str, object]) -> None:
        draft, texts = self._draft, self._texts(values)
        if self._is_scoped():
            scopes.edit(draft, texts, scopes.assigned)
        else:
            scopes.write_requests(draft, self._param, texts)

    def fill_all(self, values: Mapping[str, object]) -> None:
        texts = self._texts({k: v for k, v in values.items() if v is not None and not self.covers(k)})
        if self._is_scoped():
            scopes.edit(self._draft, texts, scopes.filled)
        else:
            scopes.write_requests(self._draft, self._param, texts)

    def _texts(self, values: Mapping[str, object]) -> scopes.Texts:
        resources, texts = self._draft.resources, {}
        for name, value in values.items():
            name = resources.shortcuts.get(name, name)
            texts[name] = None if value is None else resources.write(name, value)
        return texts
