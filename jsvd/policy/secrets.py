"""Finding the value of a variable in a text, however a rule or a message spelt it, and hiding it."""

import itertools
import operator
import re
from collections.abc import Container, Iterable

HIDDEN = "(hidden)"
_SHORTEST = 4  # a shorter value is in every text by chance
_NO_SECRETS = ("true", "false")  # of TOKENIZERS_PARALLELISM, say; and of many a resource
_HEAD = 32  # a message may quote only the beginning of a long value
_ESCAPE = re.compile(r"\\[nrtabv]")


def secrets_in(text: str, values: Iterable[str], public: Container[str]) -> list[str]:
    """The spellings of `values` that `text` holds or begins to quote, in the order that `hide` needs."""
    forms = {form for value in values if value.lower() not in _NO_SECRETS for form in _spellings(value)}
    found = (form for form in forms if len(form) >= _SHORTEST and form[:_HEAD] in text and form not in public)
    return sorted(found, key=len, reverse=True)


def hide(secrets: list[str], text: str) -> str:
    """NUL, which no variable holds, marks the places, so that one secret is not found in another's mark."""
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
