"""A job's tables: `l`, `soft`, `ac`, `env` and `params`, as dictionaries that check what is put in."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from jsvd.job.dialect import ALIASES
from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit
from jsvd.job.text import show


def as_text(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float):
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
        self._draft.merge({name: None if value is None else as_text(name, value)}, {})


class Context(Table):
    """`-ac`. A name given with no value reads as empty text."""

    __slots__ = ()

    def _items(self) -> dict[str, Any]:
        entries = (entry.partition("=") for entry in self._draft.params.get("ac", "").split(",") if entry)
        return {name: value for name, _, value in entries}

    def __setitem__(self, name: str, value: object) -> None:
        text = None if value is None else " ".join(as_text(name, value).split())
        if text == self.get(name):
            return
        if text is not None and (not name or {",", "=", " "} & set(name) or "," in text):
            raise BadEdit(f"the context cannot hold {name!r} = {text[:80]!r}: a comma would split it")
        entries = {entry.partition("=")[0]: entry for entry in self._draft.params.get("ac", "").split(",")}
        entries[name] = "" if text is None else f"{name}={text}" if text else name
        self._draft.set_param("ac", ",".join(filter(None, entries.values())))


class RequestTable(Table):
    """`-l`, by full name or shortcut. With OCS's master and slave lists, a name reads as its largest."""

    __slots__ = ("_param", "_scopes")

    def __init__(self, draft: Draft, param: str) -> None:
        self._draft = draft
        self._param = param
        self._scopes = [scope + param for scope in draft.dialect.scopes if scope + param in draft.sent]

    def _items(self) -> dict[str, Any]:
        items = self._draft.requests(self._param)
        for scope in self._scopes:
            items = self._draft.requests(scope) | items
        return items

    def __contains__(self, name: object) -> bool:
        return self._draft.resources.shortcuts.get(name, name) in self._items()  # type: ignore[call-overload]

    def get(self, name: str, default: Any = None) -> Any:
        draft = self._draft
        name = draft.resources.shortcuts.get(name, name)
        if self._scopes:
            values = list(self._by_scope(name).values())
            return default if not values else values[0] if isinstance(values[0], str) else max(values)
        request = draft.requests(self._param).get(name)
        return default if request is None else draft.resources.read(name, request[1])

    def _by_scope(self, name: str) -> dict[str, Any]:
        lists = {param: self._draft.requests(param) for param in (self._param, *self._scopes)}
        read = self._draft.resources.read
        return {param: read(name, items[name][1]) for param, items in lists.items() if name in items}

    def __setitem__(self, name: str, value: object) -> None:
        resources = self._draft.resources
        name = resources.shortcuts.get(name, name)
        text = None if value is None else resources.write(name, value)
        if self._scopes and (present := self._by_scope(name)):
            new, largest = None if text is None else resources.read(name, text), self.get(name)
            for param, old in present.items():
                if new is None or isinstance(old, str) or old > new or old == largest:
                    self._put(param, name, text)
        else:
            self._put(self._param, name, text)

    def _put(self, param: str, name: str, text: str | None) -> None:
        draft = self._draft
        requests = draft.requests(param).copy()
        old = requests.get(name)
        if text is None:
            if requests.pop(name, None) is None:
                return
        elif old is not None and self._same(name, old[1], text):
            return
        else:
            requests[name] = draft.resources.request(name, text, old)
        draft.set_requests(param, requests)

    def _same(self, name: str, old: str, new: str) -> bool:
        try:
            return bool(self._draft.resources.read(name, old) == self._draft.resources.read(name, new))
        except ValueError:
            return False
