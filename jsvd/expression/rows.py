"""The rows of a lookup. They know their table's columns, so a wrong name is not taken for an empty cell."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

from jsvd.job.errors import JsvdError
from jsvd.job.text import suggest


class MissingColumn(JsvdError):
    """An expression names a column that no row has."""


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


class Columns:
    """The names that the rows of one table have between them.

    With `is_header` they are a CSV table's, which has no others. JSON and TOML may leave a name out of all
    rows just because none needs it at the moment. There a name is wrong only if it is one in use but for
    letter case, spaces or a unit: `max_cpu` is no misspelling of `max_gpu`.
    """

    def __init__(self, names: Iterable[str], is_header: bool) -> None:
        self.names, self.is_header = dict.fromkeys(names), is_header
        spellings = Counter(map(_folded, self.names)) if is_header else Counter()
        self._by_case = {
            _folded(name): name for name in self.names if is_header and spellings[_folded(name)] == 1
        }

    def find(self, name: Any) -> Any:
        """`name` as the table spells it. A name that the table lacks is returned as it is."""
        if name in self.names or not isinstance(name, str):
            return name
        return self._by_case.get(_folded(name), name)

    def lacks(self, name: str) -> bool:
        return self.find(name) not in self.names

    def is_wrong(self, name: str) -> bool:
        return self.lacks(name) and (self.is_header or _folded(name) in self._by_stem)

    def complaint(self, name: str) -> str:
        same = self._by_stem.get(_folded(name))
        if same is None:
            hint = suggest(name, self.names)
        else:
            hint = f" Did you mean {same if same.isidentifier() else [same[:80]]}?"
        return f"no row has a column {name}.{hint or f' The columns are {self._listed()}.'}"

    @functools.cached_property
    def _by_stem(self) -> dict[str, str]:
        """`left` finds `Left` and `left (h)`."""
        return {_folded(name.partition("(")[0]): name for name in self.names}

    def _listed(self) -> str:
        text = ", ".join(self.names)
        return text if len(text) <= 200 else f"{text[:200]}.."


class Row(dict[str, Any]):
    """A table by column name. In a CSV table, letter case and spaces around a name do not matter."""

    __slots__ = ("columns",)

    def __init__(self, cells: dict[str, Any], columns: Columns) -> None:
        super().__init__(cells)
        self.columns = columns

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self), self.columns)

    def __missing__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self.get(name)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self.columns.find(name))

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(self.columns.find(name), default)

    def column(self, name: str) -> Any:
        """The cell of a column that the policy spells out. An empty one is absent."""
        value = self.get(name)
        if value is None and self.columns.is_wrong(name):
            raise MissingColumn(f"in a lookup, {self.columns.complaint(name)}")
        return value
