"""What counts as a secret, for the log, the history and the notes in replies; and hiding one in a text.

The value of an environment variable is never logged or stored, unless `visible_env` lists its name. A rule
or the submitter may also have copied the value into other text, where it has to be searched for. That
search is made for the variables that a rule reads, and for those with a name such as API_TOKEN.
"""

import itertools
import operator
import re
from collections.abc import Collection, Container, Iterable
from fnmatch import fnmatchcase
from typing import Literal

from jsvd.expression.dependencies import ANY_VARIABLE
from jsvd.job.cache import BoundedCache
from jsvd.job.draft import Draft

HIDDEN = "(hidden)"
_SHORTEST = 4  # a shorter value would often be found in a text by chance
_NO_SECRETS = ("true", "false")  # common values of resources, and of TOKENIZERS_PARALLELISM
_HEAD = 32  # a message may quote only the beginning of a long value
_ESCAPE = re.compile(r"\\[nrtabv]")


_SECRET_NAME = re.compile("TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(?:^|_|API)(?:KEY|PASS|PAT)(?:_|$)", re.I)
_LONGEST_CACHED_NAME = 200

Secrecy = Literal["visible", "hidden", "searched"]


class Secrets:
    """One policy's secrets. `visible` is its visible_env, and `read` the variables that its rules read."""

    def __init__(self, visible: Collection[str], read: Collection[str] = ()) -> None:
        self.visible, self.read = tuple(visible), tuple(read)
        self.reads_all = ANY_VARIABLE in read
        self._by_name = BoundedCache[str, Secrecy](4096)

    def secrecy(self, name: str) -> Secrecy:
        """A `searched` value is hidden, and also searched for in other texts."""
        if secrecy := self._by_name.get(name):
            return secrecy
        if any(fnmatchcase(name, pattern) for pattern in self.visible):
            secrecy = "visible"
        else:
            secrecy = "searched" if name in self.read or _SECRET_NAME.search(name) else "hidden"
        return self._by_name.remember(name, secrecy) if len(name) <= _LONGEST_CACHED_NAME else secrecy

    def is_visible(self, name: str) -> bool:
        return self.secrecy(name) == "visible"

    def hide_in(self, text: str, draft: Draft) -> str:
        """`text` without this job's secrets."""
        wanted = ("searched", "hidden") if self.reads_all else ("searched",)
        values = (value for name, value in draft.sent_env.items() if self.secrecy(name) in wanted)
        found = secrets_in(text, values, (draft.sent.get("USER", ""), draft.sent.get("GROUP", "")))
        return hide(found, text) if found else text


def secrets_in(text: str, values: Iterable[str], public: Container[str]) -> list[str]:
    """The spellings of `values` that `text` holds or begins to quote, in the order that `hide` needs."""
    forms = {form for value in values if value.lower() not in _NO_SECRETS for form in _spellings(value)}
    found = (form for form in forms if len(form) >= _SHORTEST and form[:_HEAD] in text and form not in public)
    return sorted(found, key=len, reverse=True)


def hide(secrets: list[str], text: str) -> str:
    """Each secret first becomes NUL, which no variable holds, so that none is found inside "(hidden)"."""
    for secret in secrets:
        if (head := secret[:_HEAD]) not in text:
            continue
        first, *rest = text.replace(secret, "\0").split(head)
        text = "\0".join([first, *(piece[_shared(piece, secret[_HEAD:]) :] for piece in rest)])
    return text.replace("\0", HIDDEN)


def _spellings(value: str) -> tuple[str, ...]:
    """An edit collapses spaces, and an error message escapes what it quotes, perhaps the quotes too.

    The engine escapes a line break in a variable, but not in an argument.
    """
    if value.isprintable() and not ("\\" in value or "'" in value or " " in value):
        return (value,)
    unescaped = _ESCAPE.sub(lambda match: match[0].encode().decode("unicode_escape"), value)
    return value, " ".join(value.split()), repr(value)[1:-1], repr(f'"{value}')[2:-1], unescaped


def _shared(one: str, other: str) -> int:
    """The length of their common beginning."""
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))
